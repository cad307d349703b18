// The one path that every step takes inside a graph: select, reuse or run, record, and pause if need be.

import { appendTurns, signTurns, viewConversation, withholdTraffic } from "../conversation/turns.js";
import { hasModel, type Model } from "../model.js";
import type { WriteInfo } from "../state/merge.js";
import type { OpenIssue, StepNotes } from "../state/notes.js";
import type { Values } from "../values/copy.js";
import { reviewDraft } from "../waits/review.js";
import { Paused } from "../waits/wait.js";
import { runWaitingStep } from "../waits/waiting-step.js";
import { type AttemptsResult, elapsedMs, runAttempts } from "./attempts.js";
import { executionVersion, hashSource, type StepDefinition } from "./definition.js";
import { type Handoff, toNotes } from "./handoff.js";
import { callUserFunction, copyInputs, describeInputs } from "./inputs.js";
import type { StepEntry } from "./recorder.js";
import {
  type Execution,
  type NodeExecution,
  RunAborted,
  type StepInputs,
  throwIfAborted,
  tick,
  timestamp,
} from "./runtime.js";
import { readStepFields } from "./shared-step.js";

/** What a step adds to the run. */
export interface StepResult extends StepNotes {
  output: Values;
  writer: WriteInfo;
}

export async function runStep(step: StepDefinition, execution: NodeExecution): Promise<StepResult> {
  throwIfAborted(execution.runtime);
  const handoff = (step.body && (await execution.task.loadDraft())) ?? (await runAndRecord(step, execution));
  const output = handoff.status === "needs_review" ? await reviewDraft(step, execution, handoff) : handoff.output;
  execution.runtime.secrets?.learn(execution.sensitive, [handoff.output, output], execution.path);
  const { decisions = [], openIssues = [] } = toNotes(execution.path, handoff);
  const shareable = Object.fromEntries(
    Object.entries(withholdTraffic(step, output)).filter(([name]) => !execution.sensitive.has(name)),
  );
  const { confidence, delegated } = handoff;
  return {
    output: appendTurns(step, execution, output),
    writer: {
      step: execution.path,
      finished: tick(execution.runtime),
      ...(confidence !== undefined && { confidence }),
    },
    decisions: [...(delegated?.decisions ?? []), ...decisions],
    openIssues: [...(delegated?.openIssues ?? []), ...handoff.resolves.map((id) => ({ resolved: id })), ...openIssues],
    previousOutputs: handoff.status === "failed" ? [] : [{ step: execution.path, output: shareable }],
  };
}

/** Gets the step's handoff, and hands its audit entry to the recorder. */
async function runAndRecord(step: StepDefinition, execution: NodeExecution): Promise<Handoff> {
  const { path, task, runtime } = execution;
  runtime.recorder?.started(path);
  const [startedAt, began] = [timestamp(runtime), performance.now()];
  try {
    const given = await readInputs(step, execution);
    const { handoff, metadata } = await getHandoff(step, execution, given);
    const delegated = handoff.delegated ?? (await execution.subAgents?.listNotes());
    if (delegated) handoff.delegated = delegated;
    const { status, output, reason, resolves, confidence } = handoff;
    const entry: StepEntry = {
      kind: "step",
      step: path,
      input: describeInputs(given),
      output,
      status,
      ...(reason !== undefined && { reason }),
      ...toNotes(path, handoff),
      ...(resolves.length > 0 && { resolves }),
      ...(delegated && { delegated }),
      ...(confidence !== undefined && { confidence }),
      ...(step.refs.length > 0 && { refs: given.refs }),
      ...metadata,
      startedAt,
      durationMs: elapsedMs(began),
      checkpointId: task.checkpointId,
    };
    if (status === "failed") await runtime.item?.countFailure();
    if (status === "needs_review") await task.saveDraft(handoff, entry);
    else task.stage(entry);
    return handoff;
  } catch (error) {
    runtime.recorder?.stopped(
      path,
      error instanceof Paused ? "waiting" : error instanceof RunAborted ? "interrupted" : "failed",
    );
    throw error;
  }
}

export async function readInputs(step: StepDefinition, execution: Execution): Promise<StepInputs> {
  const values = viewConversation(step, execution.path, await readStepFields(step, step.reads, execution));
  const refs = await readStepFields(step, step.refs, execution);
  const { variant } = step;
  return {
    values,
    refs,
    variant:
      variant &&
      (await callUserFunction(execution, values, "instructions", () => variant(copyInputs(values, refs).inputs))),
  };
}

async function getHandoff(step: StepDefinition, execution: NodeExecution, given: StepInputs): Promise<AttemptsResult> {
  const { effects, item } = execution.runtime;
  const own = item?.isRestarted && (await effects?.findOwnResult(execution.path, { ...given.values, ...given.refs }));
  if (own) {
    const { handoff, metadata } = reuseResult(step, own, execution);
    return { handoff, metadata: { ...metadata, version: own.version, reusedFrom: own.reusedFrom } };
  }
  if (!step.body) return runWaitingStep(step, execution, given);
  const version = executionVersion(step, given.variant);
  const earlier = step.replaced
    ? undefined
    : effects?.findEarlierResult(execution.path, version, { ...given.values, ...given.refs });
  // What the rules wrote is no answer to a run that now has a model.
  const { model } = step.options as { model?: Model };
  const outdated = earlier?.executor === "offline" && hasModel(model, execution.runtime.model);
  if (!earlier || outdated) await effects?.admit(step, execution, given);
  const { handoff, metadata, error } =
    earlier && !outdated ? reuseResult(step, earlier, execution) : await runAttempts(step, step.body, execution, given);
  if (error) throw error;
  // A person's step whose body was swapped still owes the name of who answered.
  if (step.by) handoff.output[step.by] ??= "anonymous";
  if (step.replaced || handoff.status === "failed") return { handoff, metadata };
  const source = metadata.attempts > 0 && hashSource(step, metadata.executor);
  return { handoff, metadata: { ...metadata, version, ...(source && { source }) } };
}

function reuseResult(
  step: StepDefinition,
  entry: StepEntry & { seq?: number | undefined },
  execution: Execution,
): AttemptsResult {
  const open = (execution.read("openIssues") as OpenIssue[]).map(({ id }) => id);
  const { status, reason, confidence, executor, source, seq, unused, loaded, delegated } = entry;
  const output = signTurns(step, execution.path, entry.output);
  const decisions = (entry.decisions ?? []).map(({ step: _, ...decision }) => decision);
  const openIssues = (entry.openIssues ?? []).map(({ text }) => text);
  const resolves = (entry.resolves ?? []).filter((id) => open.includes(id));
  const metadata = {
    executor,
    attempts: 0,
    reused: true,
    ...(seq !== undefined && { reusedFrom: seq }),
    ...(source && { source }),
    ...(unused && { unused }),
    ...(loaded && { loaded }),
  };
  return {
    handoff: { status, output, reason, confidence, decisions, openIssues, resolves, ...(delegated && { delegated }) },
    metadata,
  };
}

/** Who wrote one of the step's fields, and whether a person may be shown it. */
export function describeWrite(name: string, step: StepDefinition, { writer }: StepResult): WriteInfo {
  return step.options.allowSensitive?.includes(name) ? { ...writer, showable: true } : writer;
}
