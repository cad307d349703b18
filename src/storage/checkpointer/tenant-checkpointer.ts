import { isDeepStrictEqual } from "node:util";
import type { RunnableConfig } from "@langchain/core/runnables";
import type { CheckpointListOptions, CheckpointTuple } from "@langchain/langgraph-checkpoint";
import { BatonError } from "../../errors.js";
import { type Argument, type Driver, escapeName, query, unescapeName, type Work } from "../driver.js";
import { createThread, deleteThread, findThread, type ThreadName } from "../threads.js";
import { type CheckpointAddress, Checkpointer } from "./checkpointer.js";
import { type Rows, saveRows } from "./rows.js";

const PAGE = 200;

type Listed = { position: number; name: string; ns: string; id: string };

/** For any LangGraph graph. It sees one tenant's threads, and writes each row at once. */
export class TenantCheckpointer extends Checkpointer {
  readonly #tenant: string;

  constructor(driver: Driver, tenant: string) {
    super(driver);
    this.#tenant = tenant;
  }

  #name(name: string): ThreadName {
    return { tenant: this.#tenant, kind: "graph", name };
  }

  protected readThread<T>(address: CheckpointAddress, work: (thread: number) => Work<T>): Promise<T | undefined> {
    const name = this.#name(address.thread);
    return this.driver.read(function* () {
      const thread = yield* findThread(name);
      return thread === undefined ? undefined : yield* work(thread);
    });
  }

  protected save(address: CheckpointAddress, rows: Rows): Promise<void> {
    const name = this.#name(address.thread);
    const { lock } = this.driver.dialect;
    return this.driver.write(function* () {
      let thread: number | undefined;
      while (thread === undefined) thread = (yield* findThread(name, lock)) ?? (yield* createThread(name));
      for (const { parent } of rows.checkpoints.filter(({ inherits }) => inherits)) {
        const sql = "SELECT 1 FROM baton_checkpoints WHERE thread = ? AND ns = ? AND id = ?";
        if ((yield* query(sql, thread, escapeName(address.ns), parent)).length > 0) continue;
        throw new BatonError(
          "not_found",
          `The thread "${address.thread}" was deleted while it ran. Start it again with an input.`,
        );
      }
      yield* saveRows(thread, rows);
    });
  }

  async *list(
    config: RunnableConfig,
    { limit, before, filter = {} }: CheckpointListOptions = {},
  ): AsyncGenerator<CheckpointTuple> {
    const { thread_id, checkpoint_ns, checkpoint_id } = config.configurable ?? {};
    const beforeId: string | undefined = before?.configurable?.checkpoint_id;
    const conditions: [string, Argument | undefined][] = [
      ["t.tenant = ?", escapeName(this.#tenant)],
      ["t.name = ?", thread_id === undefined ? undefined : escapeName(String(thread_id))],
      ["c.ns = ?", typeof checkpoint_ns === "string" ? escapeName(checkpoint_ns) : undefined],
    ];
    const select = (...more: typeof conditions): Promise<Listed[]> => {
      const given = [...conditions, ...more].filter(([, value]) => value !== undefined);
      const sql = `SELECT c.position, t.name, c.ns, c.id FROM baton_threads t JOIN baton_checkpoints c ON c.thread = t.thread
        WHERE t.kind = 'graph' AND ${given.map(([test]) => test).join(" AND ")} ORDER BY c.position DESC LIMIT ${PAGE}`;
      return this.driver.read(() => query<Listed>(sql, ...given.map(([, value]) => value as Argument)));
    };

    // Order is by when rows were stored. Only a checkpoint that is not here has to be placed by its id.
    let position = beforeId === undefined ? undefined : (await select(["c.id = ?", beforeId]))[0]?.position;
    conditions.push(
      ["c.id < ?", position === undefined ? beforeId : undefined],
      ["c.id = ?", checkpoint_id || undefined],
    );
    for (let left = limit ?? Number.POSITIVE_INFINITY; left > 0; ) {
      const page = await select(["c.position < ?", position]);
      for (const { name, ns, id } of page) {
        const tuple = await this.getTuple({
          configurable: { thread_id: unescapeName(name), checkpoint_ns: unescapeName(ns), checkpoint_id: id },
        });
        const metadata: Record<string, unknown> = { ...tuple?.metadata };
        if (
          !tuple ||
          !Object.entries(filter).every(
            ([key, value]) => value === undefined || isDeepStrictEqual(metadata[key], value),
          )
        )
          continue;
        yield tuple;
        if (--left <= 0) return;
      }
      if (page.length < PAGE) return;
      position = page.at(-1)?.position;
    }
  }

  async deleteThread(threadId: string): Promise<void> {
    const name = this.#name(String(threadId));
    const { driver } = this;
    await driver.write(function* () {
      const thread = yield* findThread(name, driver.dialect.lock);
      if (thread !== undefined) yield* deleteThread(driver, thread);
    });
    this.clearCache();
    await driver.cleanUp?.("deleteThread");
  }
}
