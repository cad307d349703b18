// A running node of a StateGraph, as its step sees it.

import { GraphInterrupt, isGraphBubbleUp } from "@langchain/langgraph";
import type { Handoff } from "../core/steps/handoff.js";
import type { Journal } from "../core/steps/runtime.js";
import type { Task } from "../core/steps/task.js";
import { Progress } from "../core/steps/task.js";
import type { AnswerRules } from "../core/waits/answers.js";
import { Paused, unwrapRefusal } from "../core/waits/wait.js";
import { getTaskId, type NodeConfig, sparingSiblings } from "./internals.js";
import { keepProgressAside } from "./kept-progress.js";
import { MessageStream } from "./message-stream.js";
import { DRAFT, SideWrites } from "./side-writes.js";
import { GraphWaits, type Won } from "./waits.js";

export interface TaskSetting {
  path: string;
  rules: AnswerRules;
  config: NodeConfig;
  journal?: Journal | undefined;
  won?: Won | undefined;
}

/** Runs a node's work. A pause becomes the engine's interrupt, and a failure lets the nodes beside it finish. */
export async function runTask<T>(
  { path, rules, config, won, journal }: TaskSetting,
  work: (task: Task, waits: GraphWaits) => Promise<T>,
): Promise<T> {
  const saved = new SideWrites(config);
  const waits = new GraphWaits(rules, config, saved, won);
  const messages = new MessageStream(config);
  const task: Task = {
    id: getTaskId(config),
    checkpointId: config.executionInfo?.checkpointId ?? "",
    waits,
    progress: new Progress(keepProgressAside(path, config, saved, journal)),
    onToken: messages.isHeard ? (token, id) => messages.add(token, id) : undefined,
    stage: (entry) => journal?.stage(entry),
    async saveDraft(draft, entry) {
      journal?.stage(entry);
      await journal?.flush();
      await saved.set(DRAFT, draft);
    },
    loadDraft: () => saved.get<Handoff>(DRAFT),
  };
  try {
    return await work(task, waits);
  } catch (thrown) {
    await task.progress.flush();
    const error = unwrapRefusal(thrown);
    if (error instanceof Paused) throw new GraphInterrupt(waits.interrupts);
    throw isGraphBubbleUp(error) ? error : sparingSiblings(error);
  } finally {
    messages.end();
    if (journal) await journal.flush();
  }
}
