// One run from its start to its end, with at most one crash. It plays the app, the people and the passing of time.

import { randomUUID } from "node:crypto";
import { errorCode, invalidInput } from "../../core/errors.js";
import { qualifyName } from "../../core/flow/paths.js";
import { counted } from "../../core/text/wording.js";
import type { Runs } from "../../database.js";
import type { Workflow } from "../../define-workflow.js";
import type { RunSettings } from "../../durable/execution/own-run.js";
import type { Question, Run } from "../../durable/runs/run.js";
import type { Driver } from "../../durable/storage/driver.js";
import { CrashableConnection } from "./crashable.js";
import { type Crash, describeCrash } from "./describe-crash.js";
import { type TestClock, testClock } from "./test-clock.js";

/** A sweep's time grows with the square of this. */
const MOST_WRITES = 1000;
const LONGEST_SKIP_MS = 100 * 365 * 86_400_000;
const ID = "crash-test";

export interface Scenario {
  workflow: Workflow;
  settings: RunSettings;
  input: unknown;
  answer: ((question: Question) => unknown) | undefined;
  by: string | ((question: Question) => string) | undefined;
  startAt: number;
}

export class Trial {
  readonly #driver: Driver;
  readonly #scenario: Scenario;
  readonly #clock: TestClock;
  readonly #unanswered = new Set<string>();
  #connection: CrashableConnection;
  #plan: Pick<Crash, "write" | "side"> | undefined;
  #crash: Crash | undefined;

  /** Point 1 is just before the first write, point 2 just after it, and so on. Point 0 is no crash. */
  constructor(driver: Driver, scenario: Scenario, point: number) {
    this.#driver = driver;
    this.#scenario = scenario;
    this.#clock = testClock(scenario.startAt);
    const write = Math.ceil(point / 2);
    if (write > 0 && write <= MOST_WRITES) this.#plan = { write, side: point % 2 ? "before" : "after" };
    this.#connection = this.#connect();
  }

  get runs(): Runs<unknown> {
    const { workflow, settings } = this.#scenario;
    return this.#connection.db.tenant("test").runs(workflow, settings) as Runs<unknown>;
  }

  /** How many there are, if this trial has not crashed. */
  get points(): number {
    return this.#connection.writes * 2;
  }

  /** Nothing if it has not crashed. */
  describeCrash(): ReturnType<typeof describeCrash> | undefined {
    return this.#crash && describeCrash(this.#crash, this.#connection.actions);
  }

  close(): Promise<void> {
    return this.#connection.close();
  }

  /** Goes on until the run has ended or failed, or waits only for what nobody will answer. */
  async play(): Promise<Run> {
    let run = await this.#call("the run's start", "", (runs) => runs.start(this.#scenario.input, { id: ID }));
    while (run.status === "waiting") {
      const next = (await this.#answerOne(run)) ?? (await this.#skipTime(run));
      if (!next) break;
      run = next;
    }
    return run;
  }

  #connect(): CrashableConnection {
    const connection = new CrashableConnection(this.#driver, this.#clock.now);
    // With no crash to come, this one stops a run that has no end. Going on after a crash takes a few writes more.
    const { write, side } = this.#plan ?? { write: MOST_WRITES * (this.#crash ? 2 : 1) + 1, side: "before" };
    connection.crashAt(write, side);
    return connection;
  }

  async #answerOne({ waiting }: Run): Promise<Run | undefined> {
    const { answer, by: who } = this.#scenario;
    for (const question of waiting) {
      const { id, kind, step, subject } = question;
      if (kind === "sleep" || this.#unanswered.has(id)) continue;
      const value = await answer?.(question);
      const by = typeof who === "function" ? who(question) : who;
      if (value === undefined) this.#unanswered.add(id);
      else if (kind !== "event")
        return this.#call(`the answer to \`${step}\``, step, (runs) => runs.answer(ID, id, value, { by }));
      else {
        const options = { key: randomUUID(), subject, by };
        return this.#call(`the event \`${step}\``, step, (runs) => runs.send(ID, qualifyName(step), value, options));
      }
    }
    return undefined;
  }

  async #skipTime({ waiting }: Run): Promise<Run | undefined> {
    const timed = waiting.flatMap(({ step, dueAt }) => (dueAt ? [{ step, due: Date.parse(dueAt) }] : []));
    const [first] = timed.sort((a, b) => a.due - b.due);
    if (!first && this.#scenario.answer) return undefined;
    if (!first)
      throw invalidInput(`The run waits at "${waiting[0]?.step}", and crashTest() has no "answer". Give it one.`);
    this.#clock.advance(Math.min(Math.max(0, first.due - this.#clock.now().getTime()), LONGEST_SKIP_MS));
    return this.#call(`the end of the wait at \`${first.step}\``, first.step, (runs) => runs.resume(ID));
  }

  /** A caller who gets no reply makes the call again, and a worker takes up the run that the crash left. */
  async #call(delivers: string, step: string, call: (runs: Runs<unknown>) => Promise<Run>): Promise<Run> {
    const write = this.#connection.writes + 1;
    const run = await this.#unlessCrashed(call);
    if (run) return run;
    const left = await this.#restart({ delivers, step, write });
    // To make the call again could resume a run that has failed since, which only a person decides.
    if (left?.status === "failed") return left;
    return this.#call(delivers, step, async (runs) => {
      const again = await call(runs).catch((error: unknown) => {
        // An accept that was stored may have left its question open, and is then refused as a second one.
        if (["not_waiting", "forbidden"].includes(errorCode(error) as string)) return runs.get(ID);
        throw error;
      });
      return again.status === "running" || again.status === "queued" ? runs.resume(ID) : again;
    });
  }

  async #unlessCrashed(call: (runs: Runs<unknown>) => Promise<Run>): Promise<Run | undefined> {
    try {
      return await call(this.runs);
    } catch (error) {
      if (this.#connection.crashed) return undefined;
      throw error;
    }
  }

  /** Gives the run as the crash left it. */
  async #restart(call: Crash["call"]): Promise<Run | undefined> {
    const [plan, { actions, writes }] = [this.#plan, this.#connection];
    if (!plan) {
      const last = actions.at(-1)?.step ?? call.step;
      const fault = `The run has not ended after ${counted(writes - 1, "write")}, and was last at "${last}"`;
      const fix = 'Give crashTest() a smaller input, or an "answer" that ends the loop or returns nothing.';
      throw invalidInput(`${fault}. ${fix}`);
    }
    await this.#connection.close();
    this.#plan = undefined;
    this.#crash = { ...plan, call, actions, left: undefined };
    this.#connection = this.#connect();
    if (plan.write > 1 || plan.side === "after") this.#crash.left = await this.runs.get(ID);
    return this.#crash.left;
  }
}
