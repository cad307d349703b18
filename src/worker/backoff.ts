// What a worker could not take up: when to try it again, and when to say so again.

import { BatonError, errorMessage } from "../errors.js";
import type { Job } from "../storage/driver.js";
import type { WorkOptions } from "./options.js";

const FIRST_DELAY_MS = 1000;
const LONGEST_DELAY_MS = 30_000;
const REPORT_EVERY_MS = 60_000;

interface Setback {
  delayMs: number;
  until: number;
}

function after(last: Setback | undefined): Setback {
  const now = performance.now();
  // Runs that fail together count once.
  if (last && last.until > now) return last;
  const delayMs = last ? Math.min(last.delayMs * 2, LONGEST_DELAY_MS) : FIRST_DELAY_MS;
  return { delayMs, until: now + delayMs };
}

export class Setbacks {
  readonly #runs = new Map<number, Setback>();
  /** By workflow, and then by tenant. */
  readonly #tenants = new Map<string, Map<string, Setback>>();
  readonly #reportedAt = new Map<string, number>();
  readonly #onError: NonNullable<WorkOptions["onError"]>;

  constructor(onError: WorkOptions["onError"]) {
    this.#onError = onError ?? (({ message }) => process.emitWarning(message, "BatonWarning"));
  }

  /** Gives how long the run should wait. */
  ofRun({ thread }: Job): number {
    const setback = after(this.#runs.get(thread));
    this.#runs.set(thread, setback);
    return setback.delayMs;
  }

  /** A context that fails would fail for the tenant's whole backlog, so none of that is tried for a while. */
  ofTenant({ workflow, tenant }: Job): number {
    const tenants = this.#tenants.get(workflow) ?? new Map<string, Setback>();
    const setback = after(tenants.get(tenant));
    this.#tenants.set(workflow, tenants.set(tenant, setback));
    return setback.delayMs;
  }

  shunned(workflow: string): string[] {
    const tenants = [...(this.#tenants.get(workflow) ?? [])];
    return tenants.filter(([, { until }]) => until > performance.now()).map(([tenant]) => tenant);
  }

  forgetOld(): void {
    const longAgo = performance.now() - REPORT_EVERY_MS;
    for (const [cause, at] of this.#reportedAt) if (at < longAgo) this.#reportedAt.delete(cause);
    for (const setbacks of [this.#runs, ...this.#tenants.values()] as Map<unknown, Setback>[]) {
      for (const [key, { until }] of setbacks) if (until < longAgo) setbacks.delete(key);
    }
  }

  /** Of the errors that have one `cause`, only the first in a minute is passed on. */
  report(what: string, error: unknown, cause = what): void {
    if (this.#reportedAt.has(cause)) return;
    this.#reportedAt.set(cause, performance.now());
    const message = `${what}: ${errorMessage(error)}`;
    const options = { cause: error };
    const told =
      error instanceof BatonError ? new BatonError(error.code, message, options) : new Error(message, options);
    (async () => this.#onError(told))().catch((thrown) =>
      process.emitWarning(`onError threw: ${errorMessage(thrown)}`),
    );
  }
}
