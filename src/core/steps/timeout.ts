// Ends the wait for an attempt when its `timeoutMs` has passed, or its run is stopped.
import { AttemptError } from "./attempt-error.js";
import { type Execution, RunAborted, throwIfAborted } from "./runtime.js";

/** An attempt's `timeoutMs`. It stands still while the attempt waits for a limit. */
export class Timeout {
  readonly #expire: () => void;
  #leftMs: number;
  #since: number | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(ms: number | undefined, expire: () => void) {
    this.#leftMs = ms ?? Infinity;
    this.#expire = expire;
    this.resume();
  }

  /** A body that blocks the thread also blocks the timer, so this is asked once the body has ended. */
  get hasPassed(): boolean {
    return this.#leftMs < (this.#since === undefined ? 0 : performance.now() - this.#since);
  }

  resume(): void {
    if (this.#leftMs === Infinity) return;
    this.#since = performance.now();
    this.#timer = setTimeout(this.#expire, Math.max(0, this.#leftMs));
  }

  /** A body that outlives its attempt cannot start it again. */
  stop(): void {
    this.pause();
    this.#leftMs = Infinity;
  }

  pause(): void {
    clearTimeout(this.#timer);
    if (this.#since !== undefined) this.#leftMs -= performance.now() - this.#since;
    this.#since = undefined;
  }
}

/** Waits for `body`, but no longer than the timeout or the run. The signal tells the body that nobody is waiting. */
export async function runWithTimeout(
  timeoutMs: number | undefined,
  { runtime, path, isUndo }: Execution,
  body: (signal: AbortSignal, timeout: Timeout) => unknown,
): Promise<unknown> {
  throwIfAborted(runtime);
  const controller = new AbortController();
  const timedOut = (): AttemptError =>
    new AttemptError("timeout", `it did not finish within ${timeoutMs} ms. Raise timeoutMs, or make it faster.`, {
      retry: true,
    });
  let giveUp = (_: Error): void => {};
  const halt = (): void => giveUp(new RunAborted());
  const timeout = new Timeout(timeoutMs, () => giveUp(timedOut()));
  runtime.signal?.addEventListener("abort", halt);
  try {
    const returned = await new Promise((resolve, reject) => {
      giveUp = (reason) => {
        reject(reason);
        controller.abort(reason);
      };
      const running = runtime.engine.isolate(async () => body(controller.signal, timeout));
      runtime.probe?.({ step: path, undo: isUndo }, running);
      running.then(resolve, reject);
    });
    if (timeout.hasPassed) throw timedOut();
    return returned;
  } finally {
    timeout.stop();
    runtime.signal?.removeEventListener("abort", halt);
  }
}
