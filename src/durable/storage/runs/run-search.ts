// Finding runs. A search walks the index that holds the fewest candidates, and tests each against the others.
import type { Labels } from "../../../core/flow/labels.js";
import { qualifyName } from "../../../core/flow/paths.js";
import { type Argument, escapeName, query, type Work } from "../driver.js";
import { CLEAR } from "../encryption/cipher.js";
import { findIndexCipher, listTerms } from "./label-rows.js";

export interface RunSearch {
  /** Without it, every tenant's. Labels are found only within one. */
  tenant?: string | undefined;
  workflow?: string | undefined;
  status?: string | undefined;
  /** A part of the id, in either case. */
  search?: string | undefined;
  labels?: Labels | undefined;
  /** The error's path, or that without its loops. */
  step?: string | undefined;
  code?: string | undefined;
  /** Bounds on the time of creation. */
  since?: string | undefined;
  until?: string | undefined;
  updatedBefore?: string;
  /** Only runs created before the one with this thread number, newest first. */
  before?: number | undefined;
  /** In place of that: this run and those after it, oldest first. */
  from?: number | undefined;
  limit: number;
}

type Test = [sql: string, value: Argument | undefined];

/** Conditions that one index serves. `key` is the thread, spelt so that the planner stays on that index. */
interface Index {
  table: string;
  key: string;
  where: string;
  args: Argument[];
}

/** Past this many candidates, one index is as good as another. */
const MANY = 500;

function toIndex(table: string, tests: Test[], key = "thread"): Index {
  const given = tests.filter(([, value]) => value !== undefined);
  return { table, key, where: given.map(([sql]) => sql).join(" AND "), args: given.map(([, arg]) => arg as Argument) };
}

function listRunIndexes({ tenant, workflow, status, step, code, since, until }: RunSearch): Index[] {
  const ofRuns = (tests: Test[], key?: string): Index =>
    toIndex("baton_runs", [["tenant = ?", tenant && escapeName(tenant)], ...tests], key);
  const name = step && qualifyName(step);
  const byError: Test[] = [
    ["error_step = ?", name && escapeName(name)],
    ["error_code = ?", code && escapeName(code)],
  ];
  const byTime: Test[] = [
    ["created_at >= ?", since],
    ["created_at < ?", until],
  ];
  return [
    ...byError.flatMap((test) => (test[1] === undefined ? [] : ofRuns([test]))),
    ofRuns([
      ["workflow = ?", workflow && escapeName(workflow)],
      ["status = ?", status],
    ]),
    ...(since || until ? [ofRuns(byTime, "thread + 0")] : []),
  ];
}

function* findNarrowest(indexes: Index[]): Work<Index> {
  let [narrowest, fewest] = [indexes[0] as Index, MANY];
  for (const index of indexes.length > 1 ? indexes : []) {
    // Without an order, Postgres may gather every match before it applies the limit.
    const order = index.key === "thread" ? "thread" : "created_at";
    const sql = `SELECT count(*) AS size FROM (SELECT 1 FROM ${index.table} WHERE ${index.where} ORDER BY ${order} DESC LIMIT ?) AS few`;
    const [{ size = 0 } = {}] = yield* query<{ size?: number }>(sql, ...index.args, fewest);
    if (size < fewest) [narrowest, fewest] = [index, size];
  }
  return narrowest;
}

function* walkIndex(search: RunSearch, terms: string[]): Work<number[]> {
  const { search: text, step, updatedBefore, before = Number.MAX_SAFE_INTEGER, from, limit } = search;
  const indexes = [...terms.map((term) => toIndex("baton_labels", [["term = ?", term]])), ...listRunIndexes(search)];
  const walked = yield* findNarrowest(indexes);
  const unindexed = toIndex("baton_runs", [
    ["lower(id) LIKE lower(?) ESCAPE '!'", text ? `%${escapeName(text).replace(/[!%_]/g, "!$&")}%` : undefined],
    ["error_path = ?", step && step !== qualifyName(step) ? escapeName(step) : undefined],
    ["updated_at <= ?", updatedBefore],
  ]);
  const others = [...indexes, unindexed].filter((index) => index !== walked && index.where);
  // Unlike a join, a subquery for one value leaves the planner no other order to choose.
  const tests = others.map(
    ({ table, where }) => `AND (SELECT 1 FROM ${table} WHERE thread = w.thread AND ${where}) = 1`,
  );
  const [bound, order] = from === undefined ? ["<", "DESC"] : [">=", "ASC"];
  const rows = yield* query<{ thread: number }>(
    `SELECT thread FROM ${walked.table} w WHERE ${walked.where} AND ${walked.key} ${bound} ? ${tests.join(" ")}
     ORDER BY ${walked.key} ${order} LIMIT ?`,
    ...[...walked.args, from ?? before, ...others.flatMap(({ args }) => args), limit],
  );
  return rows.map(({ thread }) => thread);
}

export function* findThreads(search: RunSearch): Work<number[]> {
  const terms = listTerms(search.tenant ?? "", search.labels ?? {});
  // Until `rekey` has run, a database may hold runs in the clear beside encrypted ones.
  const ciphers = new Set([CLEAR, (terms.length > 0 && (yield* findIndexCipher())) || CLEAR]);
  const threads: number[][] = [];
  for (const { hash } of ciphers) threads.push(yield* walkIndex(search, terms.map(hash)));
  return threads
    .flat()
    .sort((a, b) => (search.from === undefined ? b - a : a - b))
    .slice(0, search.limit);
}
