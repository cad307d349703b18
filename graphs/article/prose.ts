// Reads the running text of a Markdown, HTML or plain source.
import MarkdownIt, { type Token } from "markdown-it";

// Indented text is prose in plain files and in HTML.
const markdown = new MarkdownIt({ html: true }).disable("code");

const NOT_PROSE = /^(h[1-6]|table|script|style|title|nav|pre|s|del)$/;
const ENDS_PARAGRAPH = /^(p|div|li)$/;
const FRONT_MATTER = /^\s*---\r?\n[\w-]+:[\s\S]*?\n---/;
/** MDX's imports and callouts, template tags and footnote marks, none of which Markdown knows. */
const EXTENSIONS = /^import .*["'];?$|^:::.*|\{%[^{}]*%\}|\[\^?\d+\]/gm;

/** The tag that a token opens or closes, whether it was written in Markdown or in HTML. */
function readTag({ type, tag, nesting, content }: Token): { name: string; closes: boolean } {
  if (type !== "html_inline") return { name: nesting === 0 ? "" : tag, closes: nesting < 0 };
  return { name: /^<\/?(\w+)/.exec(content)?.[1]?.toLowerCase() ?? "", closes: content.startsWith("</") };
}

/** The paragraphs, with their line breaks. Headings, tables, code blocks, bare links and markup are left out. */
export function readProse(source: string): string[] {
  const tokens = markdown.parse(source.replace(FRONT_MATTER, ""), {}).flatMap((token) => {
    if (token.type !== "html_block") return token.children ?? token;
    return markdown.parseInline(`<p>${token.content}</p>`, {})[0]?.children ?? [];
  });
  let paragraph = { text: "", onlyLinks: true };
  const paragraphs = [paragraph];
  let hiddenBy: string | undefined;
  let inLink = false;
  for (const token of tokens) {
    const { name, closes } = readTag(token);
    if (hiddenBy) hiddenBy = closes && name === hiddenBy ? undefined : hiddenBy;
    else if (NOT_PROSE.test(name) && !closes) hiddenBy = name;
    else if (name === "a") inLink = !closes;
    else if (ENDS_PARAGRAPH.test(name)) {
      paragraph = { text: "", onlyLinks: true };
      paragraphs.push(paragraph);
    } else if (name === "br" || token.type.endsWith("break")) paragraph.text += "\n";
    else if (token.type === "text" || token.type === "code_inline") {
      // A tag keeps its backticks, or the article's reader would take it for markup.
      const isTag = token.type === "code_inline" && token.content.includes("<");
      paragraph.text += isTag ? `\`${token.content}\`` : token.content;
      paragraph.onlyLinks &&= inLink || !token.content.trim();
    }
  }
  return paragraphs.filter(({ onlyLinks }) => !onlyLinks).map(({ text }) => text.replace(EXTENSIONS, ""));
}
