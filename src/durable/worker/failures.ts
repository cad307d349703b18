import { BatonError, errorMessage } from "../../core/errors.js";
import { NewerFormatError } from "../storage/migrations/migrate.js";

const REPORT_EVERY_MS = 60_000;

type OnError = (error: Error) => unknown;

/** Passes a worker's errors to `onError`, at most once a minute for each cause. One that cannot pass stops the worker. */
export class ErrorReporter {
  readonly #recentCauses = new Set<string>();
  readonly #onError: OnError;
  readonly #stopWorker: (fatal: BatonError) => void;

  constructor(onError: OnError | undefined, stopWorker: (fatal: BatonError) => void) {
    this.#stopWorker = stopWorker;
    this.#onError = onError ?? (({ message }) => process.emitWarning(message, "BatonWarning"));
  }

  report(what: string, error: unknown, cause = what): void {
    if (error instanceof NewerFormatError) {
      this.#send("The worker has stopped", error, "format");
      this.#stopWorker(error);
    } else this.#send(what, error, cause);
  }

  reportDatabase(error: unknown): void {
    this.report("The worker cannot use its database, and will keep trying", error);
  }

  #send(what: string, error: unknown, cause: string): void {
    if (this.#recentCauses.has(cause)) return;
    this.#recentCauses.add(cause);
    setTimeout(() => this.#recentCauses.delete(cause), REPORT_EVERY_MS).unref();
    const message = `${what}: ${errorMessage(error)}`;
    const options = { cause: error };
    const reported =
      error instanceof BatonError ? new BatonError(error.code, message, options) : new Error(message, options);
    (async () => this.#onError(reported))().catch((thrown) =>
      process.emitWarning(`onError threw: ${errorMessage(thrown)}`),
    );
  }
}

const FIRST_DELAY_MS = 1000;
const LONGEST_DELAY_MS = 30_000;
const FORGET_AFTER_MS = 60_000;

/** Exponential backoff, kept apart for each key. */
export class Backoff<Key> {
  readonly #delays = new Map<Key, { delayMs: number; until: number }>();

  /** Records a failure, and gives how long to wait. Failures during the wait count as the same one. */
  fail(key: Key): number {
    const [last, now] = [this.#delays.get(key), performance.now()];
    if (last && last.until > now) return last.delayMs;
    const delayMs = last ? Math.min(last.delayMs * 2, LONGEST_DELAY_MS) : FIRST_DELAY_MS;
    this.#delays.set(key, { delayMs, until: now + delayMs });
    return delayMs;
  }

  listWaiting(): Key[] {
    return [...this.#delays].filter(([, { until }]) => until > performance.now()).map(([key]) => key);
  }

  forgetOld(): void {
    const longAgo = performance.now() - FORGET_AFTER_MS;
    for (const [key, { until }] of this.#delays) if (until < longAgo) this.#delays.delete(key);
  }
}
