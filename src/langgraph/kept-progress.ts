// A step's saved progress on a plain checkpointer: one side write for each record.
import type { BaseCheckpointSaver, CheckpointTuple } from "@langchain/langgraph";
import { BatonError } from "../core/errors.js";
import type { ProgressStore } from "../core/steps/task.js";
import { unseal } from "../core/values/sealed.js";
import {
  checkpointConfig,
  finishedTasks,
  getCheckpointer,
  getTaskId,
  mayHaveRun,
  type NodeConfig,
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

async function loadRecords(config: NodeConfig, place: string): Promise<unknown[]> {
  const checkpointer = getCheckpointer(config);
  const records: unknown[] = [];
  let saved = await checkpointer?.getTuple(checkpointConfig(config));
  for (let isOwn = true; saved; isOwn = false) {
    const kept = listKept(saved).filter((each) => each.place === place);
    // A fork from before a step that has ended since asks for that step again.
    if (!isOwn && kept[0] && finishedTasks(saved).has(kept[0].task)) break;
    for (const { index, record } of kept) records[index] = record;
    // An edit makes a new checkpoint, and leaves the records with the one before it.
    const isEdit = saved.metadata?.source === "update" || saved.metadata?.source === "fork";
    saved = isEdit && saved.parentConfig ? await checkpointer?.getTuple(saved.parentConfig) : undefined;
  }
  return records;
}

export function keepProgressAside(step: string, config: NodeConfig, saved: SideWrites): ProgressStore {
  const findPlace = (): string => JSON.stringify([step, config.metadata?.langgraph_path]);
  let stored = Promise.resolve();
  return {
    load: async () => (mayHaveRun(config) ? loadRecords(config, findPlace()) : []),
    add(record, index) {
      const kept: Kept = { place: findPlace(), task: getTaskId(config), step, index, record };
      // In order, so that a crash leaves no gap.
      stored = stored.then(() => saved.set(`progress ${index}`, kept, CHANNEL));
      stored.catch(() => {});
    },
    flush: () => stored,
  };
}

/** After an edit, branches and items start from their first step, in checkpoints of their own that hold no progress. */
export async function refuseEditOverProgress(
  checkpointer: BaseCheckpointSaver,
  edited: CheckpointTuple,
): Promise<void> {
  const thread = { thread_id: edited.config.configurable?.thread_id };
  const latest = await checkpointer.getTuple({ configurable: { ...thread, checkpoint_ns: "" } });
  if (latest?.checkpoint.id !== edited.checkpoint.id) return;
  for await (const saved of checkpointer.list({ configurable: thread })) {
    const [kept] = saved.metadata?.parents?.[""] === edited.checkpoint.id ? listKept(saved) : [];
    if (!kept) continue;
    throw new BatonError(
      "invalid_input",
      `An update would start "${kept.step}" again, and repeat the tool calls that it has made. Answer the open questions, and update the state once its branches or items have ended.`,
    );
  }
}
