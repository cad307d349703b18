// What steps need from the engine that runs them. src/langgraph/ and src/durable/runs/ supply it, so no step knows LangGraph.

import type { TokenListener } from "../conversation/token-stream.js";
import type { Model } from "../model.js";
import type { Values } from "../values/copy.js";
import type { Outcome, Waits } from "../waits/wait.js";
import type { Delegated, Handoff } from "./handoff.js";
import type { StagedEntry, StepEntry } from "./recorder.js";

export interface Engine {
  /** Runs a user's code where it can reach neither the graph nor its state. */
  isolate<T>(work: () => T): T;
  /** Whether a user's code failed by trying to pause the graph itself. */
  isInterrupt(thrown: unknown): boolean;
  /** Whether a value is an order to the graph, rather than data. */
  isCommand(value: unknown): boolean;
}

/** One run of one node. After a pause or a crash, a node runs again from its first line. */
export interface Task {
  /** The same each time that it runs again. */
  readonly id: string;
  checkpointId: string;
  waits: Waits;
  progress: Progress;
  /** Present when the graph is streaming messages. */
  onToken?: TokenListener | undefined;
  /** Records something that is true only once this task's writes are stored, and is stored with them. */
  stage(entry: StagedEntry): void;
  /** Keeps a result that awaits review, so that the step's body does not run again. */
  saveDraft(draft: Handoff, entry: StepEntry): Promise<void>;
  loadDraft(): Promise<Handoff | undefined>;
  /** For a durable `forEach`: the items that have got outcomes. They `areAll` that can go on if another cannot end. */
  findWokenItems?(): Promise<{ woken: Set<number>; areAll: boolean }>;
  /** Puts off what may be stored only together with a durable run's failure. Other branches may work on until then. */
  withFailure?(record: () => void): void;
}

// What a step has finished so far, inside itself. It outlives an attempt, a pause and a crash, until the step ends.

/** Where records are kept: a run's database, or a graph's checkpointer. */
export interface ProgressStore {
  load(): Promise<unknown[]>;
  add(record: unknown, index: number): void;
  /** Resolves once all that was added is stored. */
  flush(): Promise<void>;
}

/** A list of records that only grows. */
export class Progress {
  readonly #store: ProgressStore | undefined;
  #loading: Promise<unknown[]> | undefined;
  #records: unknown[] = [];

  /** With no store, it lasts only as long as this object. */
  constructor(store?: ProgressStore) {
    this.#store = store;
  }

  get isEmpty(): boolean {
    return this.#records.length === 0;
  }

  /** Call it before the first `add`. */
  load(): Promise<readonly unknown[]> {
    this.#loading ??= (async () => {
      this.#records = (await this.#store?.load()) ?? [];
      return this.#records;
    })();
    return this.#loading;
  }

  add(record: unknown): void {
    this.#store?.add(record, this.#records.length);
    this.#records.push(record);
  }

  /** Forgets the records, and gives them. The caller removes them from the store. */
  clear(): unknown[] {
    return this.#records.splice(0);
  }

  async flush(): Promise<void> {
    await this.#store?.flush();
  }
}

// What stands in for an agent's tools and approvers while a past step is run again.

export interface ReplayedCall {
  tool: string;
  args: unknown;
  /** Gives recorded arguments as today's tool would take them, with its defaults. Undefined if they do not fit. */
  parse(recorded: Values): Promise<unknown>;
}

export interface Replay {
  /** Wins even over the step's own. */
  model: Model | undefined;
  /** What was answered when this call waited for approval, if it did. */
  takeAnswer(call: ReplayedCall): Promise<Outcome | undefined>;
  /** Throws if the call has no recorded result. */
  takeOutput(call: ReplayedCall): Promise<{ result: unknown } | { error: string }>;
}

// The workflows that an agent calls as tools.

export interface SubAgent {
  tool: string;
  workflow: unknown;
  /** Another tool of the agent's may return an outsider's words, which the model can pass on to this one. */
  isExposed: boolean;
}

export interface Delegation {
  tool: string;
  key: string;
  stepKey: string;
  args: Values;
  /** Its place among the loop's calls of that tool, and among all its calls. */
  index: number;
  number: number;
}

export type Delegate = (call: Delegation) => Promise<Values>;

/** An agent's sub-agents, for one run of its node. */
export interface SubAgents {
  /** Takes the call on from where it last stood, and gives its result. It throws `Paused` if that waits. */
  run: Delegate;
  /** What the calls that have ended decided, and left open. */
  listNotes(): Promise<Delegated>;
}
