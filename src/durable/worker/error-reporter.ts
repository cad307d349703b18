import { BatonError, errorMessage } from "../../core/errors.js";
import { NewerFormatError } from "../storage/migrations/migrate.js";
import type { WorkOptions } from "./options.js";

const REPORT_EVERY_MS = 60_000;

/** Passes a worker's errors to `onError`, at most once a minute for each cause. One that cannot pass stops the worker. */
export class ErrorReporter {
  readonly #recentCauses = new Set<string>();
  readonly #onError: NonNullable<WorkOptions["onError"]>;
  readonly #stopWorker: (fatal: BatonError) => void;

  constructor(onError: WorkOptions["onError"], stopWorker: (fatal: BatonError) => void) {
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
