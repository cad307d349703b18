// A running node as its step sees it.
import { GraphInterrupt, type Interrupt, isGraphBubbleUp } from "@langchain/langgraph";
import type { Fields } from "../state/field.js";
import type { Task } from "../steps/engine.js";
import type { Handoff } from "../steps/handoff.js";
import type { Runtime } from "../steps/runtime.js";
import { Paused } from "../waits/wait.js";
import { getTaskId, loadAside, type NodeConfig, saveAside, sideTaskId, sparingSiblings } from "./internals.js";
import { graphWaits } from "./waits.js";

/** Runs a node's work. A pause becomes the engine's interrupt, and a failure lets the nodes beside it finish. */
export async function runTask<T>(
  fields: Fields,
  { recorder }: Pick<Runtime, "recorder">,
  config: NodeConfig,
  work: (task: Task) => Promise<T>,
): Promise<T> {
  const interrupts: Interrupt[] = [];
  const task: Task = {
    checkpointId: config.executionInfo?.checkpointId ?? "",
    waits: graphWaits(fields, config, interrupts, recorder),
    stage: (entry) => recorder?.stage(getTaskId(config), entry),
    async saveDraft(draft, entry) {
      recorder?.stage(sideTaskId(config), entry);
      await saveAside(config, sideTaskId(config), draft);
    },
    loadDraft: async () => (await loadAside(config)).get(sideTaskId(config)) as Handoff | undefined,
  };
  try {
    return await work(task);
  } catch (error) {
    if (error instanceof Paused) throw new GraphInterrupt(interrupts);
    throw isGraphBubbleUp(error) ? error : sparingSiblings(error);
  }
}
