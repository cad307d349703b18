// Every action on a run, once. The library, the command, the API, OpenAPI and the console take theirs from here.
// The command reads this file before it knows what it is asked, so what a handler works with is imported as types only.

import { z } from "zod";
import { MOST_LABELS } from "../../core/flow/labels.js";
import { ANY, COUNT, FLAG, FUNCTION, type Rules, SIGNAL, TEXT } from "../../core/options.js";
import { mapValues, type Values } from "../../core/values/copy.js";
import type { CallOptions } from "../execution/own-run.js";
import type { BulkActions } from "./bulk.js";
import type { SendOptions } from "./delivery.js";
import type { RunFilter } from "./filter.js";
import type { PruneOptions, RunRepository } from "./repository.js";
import type { RerunOptions } from "./rerun/prepare.js";
import type { Run, RunRecord } from "./run.js";
import type { Runner } from "./runner.js";

/** With `brief`, a call gives only the run's id and status, and spares listing what else it waits for. */
interface Deliver<Options, Result> {
  (
    id: string,
    to: string,
    value: unknown,
    options: CallOptions & Options & { brief: true },
  ): Promise<Pick<Run, "id" | "status">>;
  (id: string, to: string, value?: unknown, options?: CallOptions & Options & { brief?: false }): Promise<Run<Result>>;
}

/** The actions that run the workflow's code. */
export interface RunnerActions<Input = Values, Result = Values> {
  /** Runs until the end or a pause. The same id and input again gives that run. */
  start(input: Input, options?: CallOptions & { id?: string }): Promise<Run<Result>>;
  /** Answers a question, named by its id or by the path of a person's step. */
  answer: Deliver<{ by?: string }, Result>;
  /** Gives an event to the step of that name. One that comes early is kept. */
  send: Deliver<SendOptions, Result>;
  /** Goes on after a crash or a failure. Finished steps do not run again. */
  resume(id: string, options?: CallOptions): Promise<Run<Result>>;
  /** A new run, which reuses every step whose version and inputs are unchanged. It replaces a run that has not ended. */
  rerun(id: string, options?: CallOptions & RerunOptions<Input>): Promise<Run<Result>>;
  /** Runs the undos of a run that is not running, last step first. After `undo_failed` it goes on from there. */
  rollback(id: string, options?: CallOptions): Promise<Run<Result>>;
}

/** The actions that need none of it. */
export interface RecordActions<Result = Values> {
  /** Stops a run for good. One that has completed is given as it is. */
  cancel(id: string): Promise<Run<Result>>;
  /** Removes all that a run stored. */
  erase(id: string): Promise<void>;
  /** Erases the completed, cancelled and rolled back runs that last changed at least this long ago. */
  prune(options: PruneOptions): Promise<{ pruned: number }>;
}

export type ActionName = keyof RunnerActions | keyof RecordActions | keyof BulkActions;

/** An option that is data, so that a flag, a JSON body or a form can carry it. */
export interface ActionOption {
  rule: z.ZodType;
  /** Its schema over HTTP, where `rule` leaves the check to the handler. */
  json?: z.ZodType;
  about: string;
  /** What its flag's value is called. Without it, the flag takes none. */
  takes?: string;
  /** Its flag may be repeated, and gives a list. */
  repeats?: true;
}

/** What a call takes before its options. */
export type Parameter = "run" | "input" | "question" | "event" | "value";

export interface Action {
  summary: string;
  /** Who may ask a server for it. A `user` must also be one who may see the question. */
  role: "user" | "operator";
  parameters: readonly Parameter[];
  options: Record<string, ActionOption>;
}

type Table<Calls, Scope, Given> = {
  [Name in keyof Calls]: Action & {
    handle(scope: Scope, ...given: Calls[Name] extends (...args: infer Args) => unknown ? Args : never): Promise<Given>;
  };
};

const SHORT_TEXT = z.string().max(1000).describe("text of at most 1,000 characters");
const STEPS = z.union([TEXT, z.array(TEXT)]).describe("a step's name, or a list of them");

const id = { rule: ANY, json: TEXT, takes: "id", about: "the new run's id" };
const by = { rule: ANY, takes: "name", about: "in whose name it is given" };
const brief = { rule: FLAG, about: "give only the run's id and status" };
const wait = { rule: FLAG, about: "with false, queue the run for a worker and return at once" };
const BUDGET = z
  .strictObject({ tokens: COUNT.optional(), cost: z.number().positive().describe("US dollars, above 0").optional() })
  .refine(({ tokens, cost }) => tokens !== undefined || cost !== undefined)
  .describe("{ tokens }, { cost } in US dollars, or both");

const budget = { rule: BUDGET, about: "start no request to a model once the run has used this much" };

const TIME = z.union([TEXT, z.date()]).describe("a Date, or text such as 2026-03-01T09:30Z");

/** What picks runs out of a tenant's. */
export const FILTER: Record<keyof RunFilter, ActionOption> = {
  labels: {
    rule: z
      .record(z.string(), z.union([z.string(), z.number(), z.boolean()]))
      .refine((labels) => Object.keys(labels).length <= MOST_LABELS)
      .describe(`an object of at most ${MOST_LABELS} labels, each with text, a number or a boolean`),
    about: "only runs with this label",
  },
  workflow: { rule: TEXT, takes: "name", about: "only this workflow's runs" },
  status: {
    rule: ANY,
    json: TEXT,
    takes: "status",
    about: "queued, running, waiting, completed, failed, cancelled or rolled_back",
  },
  step: { rule: TEXT, takes: "step", about: "only runs whose error is at this step" },
  code: { rule: TEXT, takes: "code", about: "only runs whose error has this code, such as timeout" },
  since: { rule: TIME, json: TEXT, takes: "time", about: "only runs that started at this time or later" },
  until: { rule: TIME, json: TEXT, takes: "time", about: "only runs that started before this time" },
  search: { rule: TEXT, takes: "text", about: "only runs whose id holds this text" },
};

export const RUNNER_ACTIONS: Table<RunnerActions, Runner, RunRecord> = {
  start: {
    summary: "start a run",
    role: "operator",
    parameters: ["input"],
    options: { id, budget, wait },
    handle: (runner, input, options) => runner.start(input, options),
  },
  answer: {
    summary: "answer a run's question, and go on",
    role: "user",
    parameters: ["run", "question", "value"],
    options: { by, brief, budget, wait },
    handle: async (runner, run, to, value, options) => (await runner.forRun(run)).answer(run, to, value, options),
  },
  send: {
    summary: "send a run an event, and go on",
    role: "operator",
    parameters: ["run", "event", "value"],
    options: {
      key: { rule: SHORT_TEXT, takes: "key", about: "the same key again changes nothing" },
      subject: { rule: SHORT_TEXT, takes: "subject", about: "which wait it is for" },
      by,
      brief,
      wait,
    },
    handle: async (runner, run, event, value, options) => (await runner.forRun(run)).send(run, event, value, options),
  },
  resume: {
    summary: "go on after a crash or a failure",
    role: "operator",
    parameters: ["run"],
    options: { budget, wait },
    handle: async (runner, run, options) => (await runner.forRun(run)).resume(run, options),
  },
  rerun: {
    summary: "start a new run that reuses the unchanged steps",
    role: "operator",
    parameters: ["run"],
    options: {
      input: { rule: ANY, json: z.record(z.string(), ANY), about: "what to lay over the earlier input" },
      from: { rule: STEPS, takes: "step", repeats: true, about: "run this step again even if nothing has changed" },
      reuse: {
        rule: z.union([FLAG, STEPS]).describe("true, a step's name, or a list of them"),
        takes: "step",
        repeats: true,
        about: "keep this step's result though its source text has changed",
      },
      keepAnswers: { rule: FLAG, about: "reuse each answer and event whose step would show the same values" },
      keepOriginal: { rule: FLAG, about: "leave an unfinished run as it is, instead of taking its place" },
      id,
      budget,
      wait,
    },
    handle: (runner, run, options) => runner.rerun(run, options),
  },
  rollback: {
    summary: "undo what a run's steps did, last step first",
    role: "operator",
    parameters: ["run"],
    options: { wait },
    handle: (runner, run, options) => runner.rollback(run, options),
  },
};

export const RECORD_ACTIONS: Table<RecordActions, RunRepository, unknown> = {
  cancel: {
    summary: "stop a run for good",
    role: "operator",
    parameters: ["run"],
    options: {},
    handle: (records, run) => records.cancel(run),
  },
  erase: {
    summary: "remove all that a run stored",
    role: "operator",
    parameters: ["run"],
    options: {},
    handle: (records, run) => records.erase(run),
  },
  prune: {
    summary: "erase old runs that have ended",
    role: "operator",
    parameters: [],
    options: {
      olderThanMs: { rule: ANY, about: "how long ago a run must have last changed" },
      failed: { rule: FLAG, about: "erase failed runs too" },
    },
    handle: (records, options) => records.prune(options ?? {}),
  },
};

/** Their handler is `actOnAll`. */
const BULK_ACTIONS: Record<keyof BulkActions, Action> = {
  resumeAll: { summary: "queue every matching run for a worker", role: "operator", parameters: [], options: FILTER },
  cancelAll: { summary: "stop every matching run for good", role: "operator", parameters: [], options: FILTER },
};

export const ACTIONS: Record<ActionName, Action> = { ...RUNNER_ACTIONS, ...RECORD_ACTIONS, ...BULK_ACTIONS };

export const isBulk = (name: ActionName): name is keyof BulkActions => name in BULK_ACTIONS;

export const runsCode = (name: ActionName): name is keyof RunnerActions => name in RUNNER_ACTIONS;

const CALL: Rules<CallOptions> = { signal: SIGNAL, onEvent: FUNCTION, onToken: FUNCTION, wait: FLAG, budget: BUDGET };

export const listRules = (options: Action["options"]): Rules => mapValues(options, ({ rule }) => rule);

/** What the library takes as an action's options. */
export const getRules = (name: ActionName): Rules => ({
  ...listRules(ACTIONS[name].options),
  ...(runsCode(name) && CALL),
});
