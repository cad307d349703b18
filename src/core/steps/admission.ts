// What a request to a model, or a code step's attempt, must pass first: the run's budget and the step's limit.
import { AttemptError } from "./attempt-error.js";
import { joinInProcess, type Limit } from "./limit.js";
import type { Runtime } from "./runtime.js";

/** Runs `work` once the limit has room for it, and holds a place meanwhile. */
export async function runWithinLimit<T>(
  limit: Limit | undefined,
  runtime: Runtime,
  work: () => Promise<T>,
): Promise<T> {
  if (!limit) return work();
  const leave = await (runtime.spending?.join(limit, runtime) ?? joinInProcess(limit, runtime));
  try {
    return await work();
  } finally {
    leave();
  }
}

async function checkBudget({ spending }: Runtime): Promise<void> {
  const { used = 0, budget = Infinity } = (await spending?.readBudget()) ?? {};
  if (used < budget) return;
  const message = `the run has used ${used} tokens, and its budget is ${budget}. Resume it with a larger budget.`;
  throw new AttemptError("over_budget", message, { failsRun: true });
}

export async function admitRequest<T>(
  limit: Limit | undefined,
  runtime: Runtime,
  timeout: Timeout,
  request: () => Promise<T>,
): Promise<T> {
  await checkBudget(runtime);
  if (!limit) return request();
  timeout.pause();
  return runWithinLimit(limit, runtime, async () => {
    timeout.resume();
    // Other branches may have spent the rest meanwhile.
    await checkBudget(runtime);
    return request();
  });
}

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
