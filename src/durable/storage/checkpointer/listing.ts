// Finds a tenant's checkpoints, newest first.
import { isDeepStrictEqual } from "node:util";
import type { RunnableConfig } from "@langchain/core/runnables";
import type { CheckpointTuple } from "@langchain/langgraph-checkpoint";
import type { Values } from "../../../core/values/copy.js";
import { type Argument, type Driver, escapeName, query, unescapeName } from "../driver.js";

const PAGE = 200;

type Listed = { position: number; name: string; ns: string; id: string };

export function matchesFilter(tuple: CheckpointTuple, filter: Values = {}): boolean {
  const metadata: Values = { ...tuple.metadata };
  return Object.entries(filter).every(([key, value]) => value === undefined || isDeepStrictEqual(metadata[key], value));
}

/** Gives the config of each. */
export async function* listCheckpoints(
  driver: Driver,
  tenant: string,
  config: RunnableConfig,
  before: RunnableConfig | undefined,
): AsyncGenerator<RunnableConfig> {
  const { thread_id, checkpoint_ns, checkpoint_id } = config.configurable ?? {};
  const beforeId: string | undefined = before?.configurable?.checkpoint_id;
  const conditions: [string, Argument | undefined][] = [
    ["t.tenant = ?", escapeName(tenant)],
    ["t.name = ?", thread_id === undefined ? undefined : escapeName(String(thread_id))],
    ["c.ns = ?", typeof checkpoint_ns === "string" ? escapeName(checkpoint_ns) : undefined],
  ];
  const select = (...more: typeof conditions): Promise<Listed[]> => {
    const given = [...conditions, ...more].filter(([, value]) => value !== undefined);
    const sql = `SELECT c.position, t.name, c.ns, c.id FROM baton_threads t JOIN baton_checkpoints c ON c.thread = t.thread
        WHERE t.kind = 'graph' AND ${given.map(([test]) => test).join(" AND ")} ORDER BY c.position DESC LIMIT ${PAGE}`;
    return driver.read(() => query<Listed>(sql, ...given.map(([, value]) => value as Argument)));
  };

  // Order is by when rows were stored. Only a checkpoint that is not here has to be placed by its id.
  let position = beforeId === undefined ? undefined : (await select(["c.id = ?", beforeId]))[0]?.position;
  conditions.push(
    ["c.id < ?", position === undefined ? beforeId : undefined],
    ["c.id = ?", checkpoint_id || undefined],
  );
  for (;;) {
    const page = await select(["c.position < ?", position]);
    for (const { name, ns, id } of page)
      yield { configurable: { thread_id: unescapeName(name), checkpoint_ns: unescapeName(ns), checkpoint_id: id } };
    if (page.length < PAGE) return;
    position = page.at(-1)?.position;
  }
}
