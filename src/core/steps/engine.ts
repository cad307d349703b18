// What steps need from the engine that runs them. src/langgraph/ and src/durable/runs/ supply it, so no step knows LangGraph.

import type { TokenListener } from "../conversation/token-stream.js";
import type { Waits } from "../waits/wait.js";
import type { Handoff } from "./handoff.js";
import type { Progress } from "./progress.js";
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
}
