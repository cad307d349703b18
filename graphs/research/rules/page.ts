// Cuts a page into statements: headings, sentences, list items and table cells, each with its surroundings.
import { type Block, readBlocks } from "./blocks.js";

export interface Statement {
  kind: "heading" | "sentence" | "item" | "cell";
  /** The words alone, on one line. */
  text: string;
  /** Where it is in the page. */
  start: number;
  end: number;
  /** All of it is the text of a link. */
  linked: boolean;
  /** All the headings that it stands under. */
  headings: string;
  /** What introduces its list or table. */
  lead: Statement | undefined;
  /** For a cell: the rest of its row or, in a header, of its column. */
  peers: Statement[];
  /** For a cell: the header row of its table, and the header of its column. */
  header?: Statement[];
  column?: string | undefined;
}

const SENTENCES = new Intl.Segmenter("en", { granularity: "sentence" });
/** The segmenter slows down on a long text, so it gets this much at a time. A longer sentence is cut. */
const WINDOW = 2000;
const MOST_PEERS = 12;

function* splitSentences(text: string): Generator<[start: number, end: number]> {
  for (let start = 0; start < text.length; ) {
    const lengths = Array.from(SENTENCES.segment(text.slice(start, start + WINDOW)), ({ segment }) => segment.length);
    if (lengths.length > 1 && start + WINDOW < text.length) lengths.pop();
    for (const length of lengths) {
      yield [start, start + length];
      start += length;
    }
  }
}

function cutWords({ text, at }: Block, from: number, to: number): Pick<Statement, "text" | "start" | "end"> {
  const part = text.slice(from, to);
  const words = part
    .trim()
    .replace(/\s+/g, " ")
    .replace(/[‘’]/g, "'")
    .replace(/[\u2010\u2011]/g, "-");
  const [start = 0, last = 0] = [at[to - part.trimStart().length], at[from + part.trimEnd().length - 1]];
  return { text: words.replace(/[\u200B\u00AD®™]/g, ""), start, end: last + 1 };
}

/** A header's cells get their columns as peers, since their ticks are below them. */
function connectTable([header = [], ...rows]: Statement[][]): void {
  for (const row of rows) {
    for (const [index, cell] of row.entries()) {
      const top = header[index];
      cell.header = header;
      cell.column = top?.text;
      cell.peers = row.slice(0, MOST_PEERS).filter((peer) => peer !== cell);
      if (top && index > 0 && top.peers.length < MOST_PEERS) top.peers.push(cell);
    }
  }
}

export function readStatements(page: string): Statement[] {
  const statements: Statement[] = [];
  const tables: Statement[][][] = [];
  const titles: string[] = [];
  let lead: Statement | undefined;
  for (const block of readBlocks(page)) {
    const { tag, text } = block;
    if (tag === "table") tables.push([]);
    if (tag === "tr") tables.at(-1)?.push([]);
    // A table that opens with data has no header row.
    if (tag === "td" && tables.at(-1)?.length === 1) tables.at(-1)?.unshift([]);
    const level = Number(/^h(\d)$/.exec(tag)?.[1] ?? 0);
    if (level) titles.length = level;
    const kind = level ? "heading" : /^t[dh]$/.test(tag) ? "cell" : tag === "li" ? "item" : "sentence";
    const around = { kind, linked: !block.prose, headings: titles.join(" / ") } as const;
    const spans = kind === "cell" || level ? [[0, Math.min(text.length, WINDOW)] as const] : splitSentences(text);
    for (const [from, to] of spans) {
      const statement: Statement = { ...around, ...cutWords(block, from, to), lead, peers: [] };
      if (kind === "cell") tables.at(-1)?.at(-1)?.push(statement);
      if (!statement.text) continue;
      statements.push(statement);
      if (level) titles[level] = statement.text.slice(0, 100);
      // Plain text lists things under a colon with no bullets, so a fragment leads nothing.
      if (level || statement.text.endsWith(":") || (kind === "sentence" && /[.!?]$/.test(statement.text)))
        lead = statement;
    }
  }
  for (const table of tables) connectTable(table);
  return statements;
}
