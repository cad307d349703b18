// One call at a time on a thread. The engine lets two go on from one pause.

import { PassThrough } from "node:stream";
import type { BaseCheckpointSaver } from "@langchain/langgraph";
import { BatonError } from "../../core/errors.js";

/** On a tenant's checkpointer. It is registered, so that two copies of the package recognise each other's. */
export const TENANT: unique symbol = Symbol.for("baton.tenant");

export interface TenantThreads {
  tenant: string;
  /** Throws `busy` if another process has the thread. */
  hold(thread: string, work: () => Promise<void>): Promise<void>;
}

export function getTenantThreads(checkpointer: object | undefined): TenantThreads | undefined {
  return (checkpointer as { [TENANT]?: TenantThreads } | undefined)?.[TENANT];
}

export function explainBusy(thread: string): BatonError {
  return new BatonError("busy", `The thread "${thread}" is being run by another call. Try again when it has stopped.`);
}

interface Holder {
  signal: AbortSignal | undefined;
  ended: Promise<unknown>;
}

const holders = new WeakMap<BaseCheckpointSaver, Map<string, Holder>>();

/** Gives the chunks of `run`. They are read ahead, so that a caller who stops reading does not keep the thread. */
export async function* holdThread<T>(
  checkpointer: BaseCheckpointSaver,
  thread: string,
  signal: AbortSignal | undefined,
  run: () => AsyncIterable<T>,
): AsyncGenerator<T> {
  const threads = holders.get(checkpointer) ?? new Map<string, Holder>();
  holders.set(checkpointer, threads);
  // A call that was stopped has returned already, and is about to let go.
  while (threads.get(thread)?.signal?.aborted) await threads.get(thread)?.ended;
  if (threads.has(thread)) throw explainBusy(thread);

  const chunks = new PassThrough({ objectMode: true });
  const work = async (): Promise<void> => {
    for await (const chunk of run()) if (!chunks.destroyed) chunks.write([chunk]);
  };
  const running = (getTenantThreads(checkpointer)?.hold(thread, work) ?? work()).finally(() => {
    threads.delete(thread);
    chunks.end();
  });
  threads.set(thread, { signal, ended: running.catch(() => {}) });
  for await (const [chunk] of chunks) yield chunk;
  await running;
}
