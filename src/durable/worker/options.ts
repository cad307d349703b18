import type { Callbacks } from "@langchain/core/callbacks/manager";
import { z } from "zod";
import { BatonError } from "../../core/errors.js";
import type { AnyWorkflow, WorkflowDefinition } from "../../core/flow/definition.js";
import { getDefinition, listDefinitions } from "../../core/flow/definition.js";
import { MODEL, type Model, PRICES } from "../../core/model.js";
import { ANY, COUNT, FUNCTION, type Rules } from "../../core/options.js";
import { limitProblems } from "../../core/steps/limit.js";
import type { Prices } from "../../core/steps/recorder.js";
import { CALLBACKS } from "../../core/tracing/scope.js";
import type { Listener } from "../execution/recorder.js";
import type { Notice } from "./notices.js";
import type { Schedule } from "./schedules.js";

export interface WorkOptions {
  /** How many runs at once. 10 by default. */
  concurrency?: number;
  model?: Model;
  /** By a model's name, in US dollars for a million tokens. They win over the built-in table. */
  prices?: Prices;
  /** A function, which may be async, is called with the tenant each time a run is taken up. */
  context?: ((tenant: string) => unknown) | NonNullable<unknown>;
  onEvent?: Listener;
  callbacks?: Callbacks;
  /** Each starts one run a tick, however many workers have it. */
  schedules?: readonly Schedule[];
  /** Told of each open question and each failure. One worker calls it, and again with the same `id` until it returns. */
  notify?: (notice: Notice) => unknown;
  /** Told why a run cannot be taken up, at most once a minute for each cause. By default, a process warning. */
  onError?: (error: Error) => unknown;
}

export const WORK_OPTIONS: Rules<WorkOptions> = {
  concurrency: COUNT,
  model: MODEL,
  prices: PRICES,
  context: ANY,
  onEvent: FUNCTION,
  callbacks: CALLBACKS,
  notify: FUNCTION,
  onError: FUNCTION,
  schedules: z.array(z.unknown()).describe("a list of { workflow, cron }"),
};

const invalid = (message: string): BatonError => new BatonError("invalid_input", message);

export function indexByName(workflows: readonly AnyWorkflow[]): Map<string, WorkflowDefinition> {
  if (!Array.isArray(workflows) || workflows.length === 0)
    throw invalid("A worker needs a list of at least one workflow, such as db.work([loan]).");
  const definitions = new Map<string, WorkflowDefinition>();
  for (const workflow of workflows as AnyWorkflow[]) {
    const definition = getDefinition(workflow);
    if ((definitions.get(workflow.name) ?? definition) !== definition)
      throw invalid(
        `Two different workflows are named "${workflow.name}", and a run knows its workflow by name. Rename one, or leave it out.`,
      );
    definitions.set(workflow.name, definition);
  }
  const [conflict] = limitProblems([...definitions.values()].flatMap(listDefinitions));
  if (conflict) throw invalid(`${conflict.message} ${conflict.fix}`);
  return definitions;
}
