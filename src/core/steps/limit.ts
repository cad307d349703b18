// What a request to a model, or a code step's attempt, must pass first: the run's budget and the step's `limit`,
// which is a rate and a number of places, shared by all steps that give the same name.

import pLimit, { type LimitFunction } from "p-limit";
import { z } from "zod";
import type { Problem } from "../errors.js";
import { COUNT } from "../options.js";
import { formatDollars } from "../text/wording.js";
import { AttemptError } from "./attempt-error.js";
import type { TokenUse } from "./recorder.js";
import type { Budget } from "./runtime.js";
import { type Limit, RunAborted, type Runtime, throwIfAborted } from "./runtime.js";
import type { Timeout } from "./timeout.js";

export const LIMIT = z
  .strictObject({
    name: z.string().min(1).max(200).describe("text of 1 to 200 characters").nonoptional(),
    perMinute: z.number().positive().describe("a number above 0").optional(),
    concurrency: COUNT.optional(),
  })
  .refine(({ perMinute, concurrency }) => perMinute !== undefined || concurrency !== undefined)
  .describe('a name with perMinute, concurrency or both, such as { name: "openai", perMinute: 500 }');

/** One request's or one attempt's claim on a limit. */
export interface Place {
  /** Gives 0 once it has the place, or else how many milliseconds to wait before asking again. */
  take(): Promise<number>;
  /** Gives up the place, or the wait for it. It never rejects. */
  leave(): Promise<void>;
}

const LONGEST_SLEEP_MS = 60_000;

/** This process's waiters for one name. Only the first of them asks for a place, so they go in order. */
export class Line {
  readonly #inTurn: LimitFunction = pLimit(1);
  #wake = (): void => {};
  #departures = 0;

  /** Waits for the place, and gives the function that frees it. An abort or a drain ends the wait. */
  async join(place: Place, runtime: Runtime): Promise<() => void> {
    const leave = (): void =>
      void place.leave().then(() => {
        this.#departures += 1;
        this.#wake();
      });
    const signals = [runtime.signal, runtime.drain];
    let stop = (): void => {};
    const stopped = new Promise<void>((resolve) => {
      stop = resolve;
    });
    const isBehind = this.#inTurn.activeCount + this.#inTurn.pendingCount > 0;
    if (isBehind) throwIfAborted(runtime);
    for (const signal of signals) signal?.addEventListener("abort", stop);
    const taking = this.#inTurn(async () => {
      if (isBehind) throwIfAborted(runtime);
      await this.#take(place, runtime, stopped);
    });
    try {
      if (await Promise.race([taking, stopped.then(() => true)])) throw new RunAborted();
      return leave;
    } catch (error) {
      taking.then(leave, leave);
      throw error;
    } finally {
      for (const signal of signals) signal?.removeEventListener("abort", stop);
    }
  }

  async #take(place: Place, runtime: Runtime, stopped: Promise<void>): Promise<void> {
    stopped.then(() => this.#wake());
    for (;;) {
      const departures = this.#departures;
      const waitMs = await place.take();
      if (waitMs === 0) return;
      throwIfAborted(runtime);
      if (departures !== this.#departures) continue;
      let timer: NodeJS.Timeout | undefined;
      await new Promise<void>((resolve) => {
        this.#wake = resolve;
        timer = setTimeout(resolve, Math.min(waitMs, LONGEST_SLEEP_MS));
      });
      clearTimeout(timer);
      throwIfAborted(runtime);
    }
  }
}

/** How long until the next start is due, given how long ago the last one was. */
export function computeSpacing({ perMinute }: Limit, sinceMs: number): number {
  return perMinute === undefined ? 0 : Math.max(0, Math.ceil(60_000 / perMinute - sinceMs));
}

const inProcess = new Map<string, { line: Line; startedAt: number; held: Set<Place> }>();

/** Without a database, a limit holds within the process. */
function joinInProcess(limit: Limit, runtime: Runtime): Promise<() => void> {
  const shared = inProcess.get(limit.name) ?? { line: new Line(), startedAt: -Infinity, held: new Set() };
  inProcess.set(limit.name, shared);
  const place: Place = {
    async take() {
      if (shared.held.size >= (limit.concurrency ?? Infinity)) return Infinity;
      const waitMs = computeSpacing(limit, performance.now() - shared.startedAt);
      if (waitMs > 0) return waitMs;
      shared.startedAt = performance.now();
      shared.held.add(place);
      return 0;
    },
    leave: async () => void shared.held.delete(place),
  };
  return shared.line.join(place, runtime);
}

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

function findExcess(
  { tokens = Infinity, cost: dollars }: Budget,
  { input, output, cost }: TokenUse,
): string | undefined {
  const fix = "Resume it with a larger budget.";
  if (input + output >= tokens) return `has used ${input + output} tokens, and its budget is ${tokens}. ${fix}`;
  if (dollars === undefined || input + output === 0) return undefined;
  if (cost === undefined)
    return "has a budget of cost, and a reply whose model had no price. Resume it with a budget of tokens.";
  return cost >= dollars
    ? `has cost ${formatDollars(cost)}, and its budget is ${formatDollars(dollars)}. ${fix}`
    : undefined;
}

async function checkBudget({ spending }: Runtime): Promise<Budget> {
  const { budget = {}, usage } = (await spending?.readBudget()) ?? {};
  const excess = usage && findExcess(budget, usage);
  if (excess) throw new AttemptError("over_budget", `the run ${excess}`, { failsRun: true });
  return budget;
}

export async function admitRequest<T>(
  limit: Limit | undefined,
  runtime: Runtime,
  timeout: Timeout,
  request: (budget: Budget) => Promise<T>,
): Promise<T> {
  const budget = await checkBudget(runtime);
  if (!limit) return request(budget);
  timeout.pause();
  return runWithinLimit(limit, runtime, async () => {
    timeout.resume();
    // Other branches may have spent the rest meanwhile.
    return request(await checkBudget(runtime));
  });
}

/** Steps that share a name must agree on its settings. */
export function limitProblems(workflows: { elements: Map<string, { name: string; options: object }> }[]): Problem[] {
  const first = new Map<string, { step: string; settings: string }>();
  const all = workflows.flatMap(({ elements }) => [...elements.values()]);
  return all.flatMap(({ name: step, options }): Problem[] => {
    const { limit } = options as { limit?: Limit };
    if (!limit) return [];
    const { name, perMinute, concurrency } = limit;
    const settings = JSON.stringify({ perMinute, concurrency });
    const other = first.get(name) ?? { step, settings };
    first.set(name, other);
    if (other.settings === settings) return [];
    const message = `Step "${step}" sets the limit "${name}" to ${settings}, and "${other.step}" to ${other.settings}.`;
    return [{ code: "invalid_option", step, message, fix: "Give both the same settings, or each its own name." }];
  });
}
