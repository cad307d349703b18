// What stands in for an agent's tools and approvers while a past step is run again.

import type { Model } from "../../agents/models/choose.js";
import type { Values } from "../values/copy.js";
import type { Outcome } from "../waits/wait.js";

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
