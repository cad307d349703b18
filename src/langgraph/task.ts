// A running node as its step sees it.
import { GraphInterrupt, isGraphBubbleUp } from "@langchain/langgraph";
import type { Task } from "../steps/engine.js";
import type { Handoff } from "../steps/handoff.js";
import { Progress } from "../steps/progress.js";
import type { Runtime } from "../steps/runtime.js";
import type { AnswerRules } from "../waits/questions.js";
import { Paused } from "../waits/wait.js";
import { getTaskId, mayHaveRun, type NodeConfig, sparingSiblings } from "./internals.js";
import { keepProgressAside } from "./kept-progress.js";
import { MessageStream } from "./message-stream.js";
import { DRAFT, SideWrites } from "./side-writes.js";
import { GraphWaits } from "./waits.js";

export interface TaskSetting extends Pick<Runtime, "recorder"> {
  path: string;
  rules: AnswerRules;
  config: NodeConfig;
}

/** Runs a node's work. A pause becomes the engine's interrupt, and a failure lets the nodes beside it finish. */
export async function runTask<T>(
  { path, rules, config, recorder }: TaskSetting,
  work: (task: Task) => Promise<T>,
): Promise<T> {
  const saved = new SideWrites(config);
  const graphWaits = new GraphWaits(rules, config, saved);
  const messages = new MessageStream(config);
  const task: Task = {
    checkpointId: config.executionInfo?.checkpointId ?? "",
    waits: recorder?.waitsAt(path) ?? graphWaits,
    progress: new Progress(recorder?.progressAt(path) ?? keepProgressAside(path, config, saved)),
    onToken: messages.isHeard ? (token, id) => messages.add(token, id) : undefined,
    stage: (entry) => recorder?.stage(getTaskId(config), entry),
    async saveDraft(draft, entry) {
      recorder?.stage(saved.taskId(DRAFT), entry);
      await saved.set(DRAFT, draft);
    },
    loadDraft: () => saved.get<Handoff>(DRAFT),
  };
  try {
    const result = await work(task);
    if (mayHaveRun(config) || !task.progress.isEmpty) recorder?.clearAfter(getTaskId(config), path);
    return result;
  } catch (thrown) {
    // A durable run stores its progress as it gives the run up.
    if (!recorder) await task.progress.flush();
    const error = thrown instanceof Paused ? (thrown.cause ?? thrown) : thrown;
    // A durable run's waits are rows of its own, so the engine need only know that it stops.
    if (error instanceof Paused) throw new GraphInterrupt(recorder ? [{ value: path }] : [...graphWaits.open.values()]);
    throw isGraphBubbleUp(error) ? error : sparingSiblings(error);
  } finally {
    messages.end();
  }
}
