// A step's saved progress on a plain checkpointer: one side write for each record.

import type { BaseCheckpointSaver, CheckpointTuple } from "@langchain/langgraph";
import type { LoopRecord } from "../agents/transcript.js";
import { BatonError } from "../core/errors.js";
import type { Journal } from "../core/steps/runtime.js";
import type { ProgressStore } from "../core/steps/task.js";
import { unseal } from "../core/values/sealed.js";
import {
  checkpointConfig,
  finishedTasks,
  getCheckpointer,
  getTaskId,
  mayHaveRun,
  type NodeConfig,
  pendingNodes,
} from "./internals.js";
import type { SideWrites } from "./side-writes.js";

const CHANNEL = "__baton_progress";

interface Kept {
  /** Unlike the task's id, its place in the graph outlasts an edit of the state. */
  place: string;
  task: string;
  step: string;
  index: number;
  record: unknown;
}

function listKept({ pendingWrites = [] }: CheckpointTuple): Kept[] {
  return pendingWrites.flatMap(([, channel, value]) => (channel === CHANNEL ? [unseal(value).value as Kept] : []));
}

/** An edit makes a new checkpoint, and leaves the records with the one before it. */
async function findEdited(
  checkpointer: BaseCheckpointSaver,
  saved: CheckpointTuple,
): Promise<CheckpointTuple | undefined> {
  const isEdit = saved.metadata?.source === "update" || saved.metadata?.source === "fork";
  return isEdit && saved.parentConfig ? checkpointer.getTuple(saved.parentConfig) : undefined;
}

async function loadRecords(config: NodeConfig, place: string): Promise<unknown[]> {
  const checkpointer = getCheckpointer(config);
  const records: unknown[] = [];
  let saved = await checkpointer?.getTuple(checkpointConfig(config));
  for (let isOwn = true; saved; isOwn = false) {
    const kept = listKept(saved).filter((each) => each.place === place);
    // A fork from before a step that has ended since asks for that step again.
    if (!isOwn && kept[0] && finishedTasks(saved).has(kept[0].task)) break;
    for (const { index, record } of kept) records[index] = record;
    saved = await findEdited(checkpointer as BaseCheckpointSaver, saved);
  }
  return records;
}

export function keepProgressAside(
  step: string,
  config: NodeConfig,
  saved: SideWrites,
  journal?: Journal,
): ProgressStore {
  const findPlace = (): string => JSON.stringify([step, config.metadata?.langgraph_path]);
  let stored = Promise.resolve();
  return {
    load: async () => (mayHaveRun(config) ? loadRecords(config, findPlace()) : []),
    add(record, index) {
      const kept: Kept = { place: findPlace(), task: getTaskId(config), step, index, record };
      journal?.saveProgress(step, record, index);
      // In order, and after the entry of a call that has ended, so that a crash leaves no gap.
      stored = stored.then(() => journal?.flush()).then(() => saved.set(`progress ${index}`, kept, CHANNEL));
      stored.catch(() => {});
    },
    flush: () => stored,
  };
}

/** The agents, in this checkpoint's branches, items and calls, that are among their tool calls. */
async function listInnerAgents(
  checkpointer: BaseCheckpointSaver,
  { config, checkpoint }: CheckpointTuple,
): Promise<string[]> {
  const steps: string[] = [];
  for await (const saved of checkpointer.list({ configurable: { thread_id: config.configurable?.thread_id } }))
    if (saved.metadata?.parents?.[""] === checkpoint.id)
      steps.push(
        ...listKept(saved)
          .slice(0, 1)
          .map(({ step }) => step),
      );
  return steps;
}

/** Whether a step that has not ended has saved progress, which a fresh start would forget. */
export async function hasProgress(checkpointer: BaseCheckpointSaver, latest: CheckpointTuple): Promise<boolean> {
  if (pendingNodes(latest.checkpoint.channel_values).length === 0) return false;
  for (let saved: CheckpointTuple | undefined = latest; saved; saved = await findEdited(checkpointer, saved))
    if (listKept(saved).some(({ record }) => (record as { type?: string }).type === "calls")) return true;
  return (await listInnerAgents(checkpointer, latest)).length > 0;
}

/** The agent, if any, that has a sub-agent under way. */
function findDelegating(saved: CheckpointTuple): string | undefined {
  const kept = listKept(saved).map(({ step, record }) => ({ step, ...(record as LoopRecord) }));
  const ended = new Set(kept.flatMap((each) => (each.type === "result" ? each.key : [])));
  return kept.find((each) => each.type === "start" && each.start.isDelegated && !ended.has(each.key))?.step;
}

/** After an edit, branches, items and sub-agents start from their first step, in checkpoints of their own that hold no progress. */
export async function refuseEditOverProgress(
  checkpointer: BaseCheckpointSaver,
  edited: CheckpointTuple,
): Promise<void> {
  const thread = { thread_id: edited.config.configurable?.thread_id };
  const latest = await checkpointer.getTuple({ configurable: { ...thread, checkpoint_ns: "" } });
  if (latest?.checkpoint.id !== edited.checkpoint.id) return;
  const [step = findDelegating(edited)] = await listInnerAgents(checkpointer, edited);
  if (step === undefined) return;
  throw new BatonError(
    "invalid_input",
    `An update would start "${step}" again, and repeat the tool calls that it has made. Answer the open questions, and update the state or send the message once its branches, items or sub-agents have ended.`,
  );
}
