// Reads Markdown, MDX, HTML or plain text as blocks of plain words that still point into the page.
import MarkdownIt, { type Token } from "markdown-it";

export interface Block {
  /** The HTML name for it, such as `h2`, `p`, `li` or `td`. A `tr` or a `table` is empty, and marks a start. */
  tag: string;
  text: string;
  /** Where each character of `text` is in the page. */
  at: number[];
  /** Some of its words are outside any link. */
  prose: boolean;
}

// Indented text is prose in MDX and HTML. Unjoined, an entity keeps its own spelling, by which it is found in the page.
const markdown = new MarkdownIt({ html: true }).disable(["code", "text_join"]);

const BLOCK = /^(h[1-6]|p|li|t[dhr]|table|div|section|br|dt|dd|summary)$/;
const HIDDEN = /^(script|style|del|s|title)$/;
const FRONT_MATTER = /^\uFEFF?(---|\+\+\+)\r?\n[\w-]+ ?[:=][\s\S]*?\n\1/;
const LINK_TARGET = /\]\((?:[^()\n]|\([^()\n]{0,200}\)){0,2000}\)/y;
const UNFINISHED = /\b(we|our|is|are|has|have|not|no|yet|the|an?|to|of|with|for|on|in|by|and|or)\b|(,|\bSOC|\bISO)$/i;

/** Plain text puts titles and labels on lines of their own, while wrapped prose breaks anywhere. */
function endsBlock(above: string, below: string): boolean {
  if (above.length > 200 || !/^\p{Lu}/u.test(below)) return false;
  if (above.endsWith(":") || (above.includes(": ") && /^[^:.,]{2,25}: /.test(below))) return true;
  return above.length < 45 && !UNFINISHED.test(above);
}

export function readBlocks(page: string): Block[] {
  const source = page.replace(FRONT_MATTER, (matter) => matter.replace(/./g, " "));
  const lineStarts = [0, ...Array.from(source.matchAll(/\r\n?|\n/g), (end) => end.index + end[0].length)];
  let block: Block = { tag: "p", text: "", at: [], prose: false };
  const blocks = [block];
  let cursor = 0;
  let inLink = false;
  let hiddenBy: string | undefined;

  function startBlock(tag: string): void {
    // A paragraph is a part of the item or the cell that it opens.
    if (tag === "p" && block.at.length === 0 && /^(li|td|th)$/.test(block.tag)) return;
    block = { tag, text: "", at: [], prose: false };
    blocks.push(block);
  }

  /** The parser gives only lines, so each piece is looked for just past the one before. */
  function advance(spelling: string): number {
    const found = source.slice(cursor, cursor + spelling.length + 500).indexOf(spelling);
    if (found < 0) return cursor;
    cursor += found + spelling.length;
    return cursor - spelling.length;
  }

  function addText(text: string, start: number): void {
    if (hiddenBy) return;
    block.text += text;
    for (let index = 0; index < text.length; index++) block.at.push(start + index);
    block.prose ||= !inLink && /\w/.test(text);
  }

  function readTag(tag: string, closes: boolean): void {
    if (tag === "a") inLink = !closes;
    else if (HIDDEN.test(tag)) hiddenBy = closes ? undefined : tag;
    else if (BLOCK.test(tag)) startBlock(closes ? "div" : tag);
  }

  function readToken(token: Token, next?: Token): void {
    const { type, content } = token;
    if (type === "text" || type === "code_inline") addText(content, advance(content));
    else if (type === "text_special") addText(content, advance(token.markup));
    else if (type === "html_inline") {
      advance(content);
      const [, slash, tag = ""] = /^<(\/?)(\w+)/.exec(content) ?? [];
      readTag(tag.toLowerCase(), slash === "/");
    } else if (type.endsWith("break")) {
      if (endsBlock(block.text, next?.content ?? "")) startBlock("p");
      else addText(" ", cursor);
    } else if (token.nesting !== 0 && !token.hidden) readTag(token.tag, token.nesting < 0);
    LINK_TARGET.lastIndex = cursor;
    if (type === "link_close" && LINK_TARGET.test(source)) cursor = LINK_TARGET.lastIndex;
  }

  for (const token of markdown.parse(source, {})) {
    cursor = Math.max(cursor, lineStarts[token.map?.[0] ?? 0] ?? 0);
    const inline = token.type === "html_block" ? markdown.parseInline(token.content, {})[0] : token;
    const parts = inline?.children ?? [token];
    for (const [index, part] of parts.entries()) readToken(part, parts[index + 1]);
    if (token.type === "html_block") startBlock("div");
  }
  return blocks;
}
