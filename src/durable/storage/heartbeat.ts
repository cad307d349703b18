// A process's heartbeat comes from a thread of its own. A step that blocks the event loop does not stop it, while a
// process that is killed or frozen falls silent at once.
import { Worker } from "node:worker_threads";
import { errorMessage } from "../../core/errors.js";

const HEARTBEAT_MS = 1000;
/** An event loop that is blocked for longer is taken to be stuck for good. */
const LONGEST_BLOCK_MS = 600_000;

export interface Heartbeat {
  /** Shows that the event loop still turns. */
  renew(): void;
  stop(): void;
}

/** It is text, so that it needs no file of its own in a bundle, and no compiler rewrites it. */
const LOOP = `
  const { parentPort } = require("node:worker_threads");
  const { setTimeout: sleep } = require("node:timers/promises");
  const beating = new Set();
  let heardAt = 0;

  async function keepBeating(id, settings) {
    beating.add(id);
    // The first beat waits, so that a short run costs no file and no connection.
    await sleep(${HEARTBEAT_MS});
    if (!beating.has(id)) return;
    const { beat, close } = open(id, settings);
    while (beating.has(id)) {
      if (performance.now() - heardAt < ${LONGEST_BLOCK_MS}) await beat().catch(() => {});
      await sleep(${HEARTBEAT_MS});
    }
    await close().catch(() => {});
  }

  parentPort.on("message", ({ start, settings, stop }) => {
    heardAt = performance.now();
    if (start) keepBeating(start, settings);
    if (stop) beating.delete(stop);
  });`;

/** One thread for all of a process's databases of one kind. It starts when first needed, and keeps no process alive. */
export class HeartbeatThread {
  readonly #source: string;
  #worker: Worker | "failed" | undefined;

  /** `source` is CommonJS that declares `open(id, settings)`, which gives the async functions `beat` and `close`. */
  constructor(source: string) {
    this.#source = source;
  }

  start(id: string, settings: object): Heartbeat {
    this.#worker ??= this.#spawn();
    this.#send({ start: id, settings });
    return { renew: () => this.#send({}), stop: () => this.#send({ stop: id }) };
  }

  #send(message: object): void {
    if (this.#worker instanceof Worker) this.#worker.postMessage(message);
  }

  #spawn(): Worker | "failed" {
    try {
      // The app's loaders and preloaded modules would only slow it down.
      const env = { ...process.env, NODE_OPTIONS: "" };
      const worker = new Worker(this.#source + LOOP, { eval: true, execArgv: [], env });
      worker.on("error", warn).unref();
      return worker;
    } catch (error) {
      warn(error);
      return "failed";
    }
  }
}

function warn(error: unknown): void {
  const [cause] = errorMessage(error).split("\n");
  const effect = "Runs go on, but another process can take them over if a step blocks the event loop for 10 s";
  process.emitWarning(`The heartbeat thread failed: ${cause}. ${effect}.`, "BatonWarning");
}

/** Liveness is read from files that may be gone or forbidden. Gives nothing if `action` throws. */
export function ignoreFailure<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch {
    return undefined;
  }
}
