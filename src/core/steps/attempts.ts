// Runs a step's body until it gives a handoff that fits its contract, or has used up its attempts.

import { setTimeout as sleep } from "node:timers/promises";
import type { Message } from "../conversation/messages.js";
import { TokenStream } from "../conversation/token-stream.js";
import { addTurns, describeSupplied } from "../conversation/turns.js";
import { StepError } from "../errors.js";
import { STEP_KINDS } from "../kinds.js";
import { redactError, redactHandoff } from "../redaction/run-secrets.js";
import { needsConfidence } from "../state/merge.js";
import type { OpenIssue } from "../state/notes.js";
import { quoted } from "../text/wording.js";
import { fingerprint } from "../values/codec.js";
import type { Values } from "../values/copy.js";
import { countTokens } from "../values/tokens.js";
import { Paused } from "../waits/wait.js";
import { AttemptError, toAttemptError } from "./attempt-error.js";
import type { StepContext } from "./contract.js";
import type { Attempt, Body, StepDefinition } from "./definition.js";
import { createDelegate, SubAgentStopped } from "./delegation.js";
import { bareHandoff, checkHandoff, type Handoff, toNotes } from "./handoff.js";
import { copyInputs, describeInputs } from "./inputs.js";
import { admitRequest, runWithinLimit } from "./limit.js";
import { findUntrustedRead } from "./problems.js";
import type { StepEntry, ThrownCall } from "./recorder.js";
import { type Execution, RunAborted, RunHalted, type StepInputs, throwIfAborted, tick, timestamp } from "./runtime.js";
import { Progress } from "./task.js";
import { runWithTimeout, type Timeout } from "./timeout.js";

const MODEL_ATTEMPTS = 3;
const BACKOFF_MS = 250;
const LONGEST_BACKOFF_MS = 30_000;

export interface AttemptsResult {
  handoff: Handoff;
  /** What the step's audit entry will say of how it ran. */
  metadata: Pick<StepEntry, "executor" | "attempts"> & Partial<StepEntry>;
  /** A final failure that `onError` does not cover. */
  error?: StepError;
  /** The body returned `"failed"`, rather than throwing. */
  declined?: boolean;
}

/** What all the attempts at one execution share. */
interface Attempts extends Pick<Attempt, "execution" | "memory" | "progress" | "tokenStream" | "previous"> {
  step: StepDefinition;
  given: StepInputs;
  metadata: AttemptsResult["metadata"];
}

export async function runAttempts(
  step: StepDefinition,
  body: Body,
  execution: Execution,
  given: StepInputs,
): Promise<AttemptsResult> {
  const { runtime, task } = execution;
  const metadata: Attempts["metadata"] = { executor: "code", attempts: 0 };
  const progress = task?.progress ?? new Progress();
  const tokenStream = createTokenStream(step, execution);
  const all: Attempts = { step, execution, given, metadata, progress, tokenStream, memory: {}, previous: undefined };
  for (;;) {
    metadata.attempts += 1;
    const [startedAt, began] = [timestamp(runtime), performance.now()];
    let declined: Handoff | undefined;
    try {
      const handoff = await runAttempt(all, body);
      if (handoff.status !== "failed") return { handoff, metadata };
      declined = handoff;
      all.previous = new AttemptError("step_failed", handoff.reason ?? "it gave no reason.");
    } catch (thrown) {
      if (thrown instanceof RunAborted || runtime.signal?.aborted) throw new RunAborted();
      if (thrown instanceof Paused) throw thrown;
      if (thrown instanceof SubAgentStopped) throw thrown.cause;
      all.previous = toAttemptError(thrown, runtime.engine);
    }
    const final = await recordFailure(all, all.previous, declined, { startedAt, durationMs: elapsedMs(began) });
    if (final) return final;
    if (runtime.clock?.skipsWaits) continue;
    const { backoffMs = BACKOFF_MS } = step.options.retry ?? {};
    const backoff = Math.min(backoffMs * 2 ** (metadata.attempts - 1), Math.max(backoffMs, LONGEST_BACKOFF_MS));
    await sleep(all.previous.afterMs ?? backoff, undefined, { signal: runtime.signal }).catch(() =>
      throwIfAborted(runtime),
    );
  }
}

async function runAttempt(all: Attempts, body: Body): Promise<Handoff> {
  const { step, execution, given, metadata, progress, tokenStream } = all;
  const { path, runtime } = execution;
  const isFirst = metadata.attempts === 1;
  if (isFirst) checkInputSize(step, given);
  else tokenStream?.beginAttempt();
  const { inputs, unused, loaded } = copyInputs(given.values, given.refs);
  // An agent's limit counts its requests instead.
  const limit = STEP_KINDS[step.kind].work === "code" || step.replaced ? step.options.limit : undefined;
  const work = (): Promise<unknown> =>
    runWithinLimit(limit, runtime, async () => {
      if (step.undo && isFirst) await runtime.effects?.saveStart(path, given, progress, tick(runtime));
      return runWithTimeout(step.options.timeoutMs, execution, (signal, timeout) =>
        body(createAttempt(all, inputs, signal, timeout)),
      );
    });
  const returned = await (runtime.limit?.(work) ?? work());

  const checked = await checkHandoff(describeSupplied(step), returned);
  const faults = checked.faults ?? faultsInRun(checked.value, execution);
  if (!checked.value || faults.length > 0) {
    const message = `its result does not fit its contract. ${faults.join(" ")}`;
    throw new AttemptError("contract_violation", message, { retry: metadata.executor === "model" });
  }
  if (unused.size > 0) metadata.unused = [...unused];
  if (loaded.size > 0) metadata.loaded = [...loaded];
  const stop = step.conversation && runtime.findStop?.();
  if (stop) checked.value.reply = stop[path] ?? "";
  if (checked.value.status === "completed") tokenStream?.finish(checked.value.reply ?? "");
  const handoff = await addTurns(step, execution, checked.value, progress);
  return redactHandoff(execution, handoff, given.values, given.refs);
}

/** Puts a failed attempt in the audit. If it was the last, gives the step's result. */
async function recordFailure(
  { step, execution, given, metadata, progress }: Attempts,
  failure: AttemptError,
  declined: Handoff | undefined,
  timing: Pick<StepEntry, "startedAt" | "durationMs">,
): Promise<AttemptsResult | undefined> {
  const { path, runtime, isUndo } = execution;
  const { executor, attempts: attempt } = metadata;
  const tolerated = step.options.onError === "continue";
  const reason = await redactError(execution, failure.message, given.values, given.refs);
  const tries = attempt > 1 ? ` after ${attempt} attempts` : "";
  const message = `${isUndo ? "The undo of" : "Step"} "${path}" failed${tries}: ${reason}`;
  const code = isUndo ? "undo_failed" : failure.code;
  runtime.recorder?.note({
    kind: "error",
    step: path,
    code,
    message,
    input: describeInputs(given),
    ...(step.undo && step.refs.length > 0 && { refs: given.refs }),
    attempt,
    executor,
    ...timing,
    ...(declined && !tolerated && toNotes(path, declined)),
  });
  const { attempts = executor === "model" ? MODEL_ATTEMPTS : 1 } = step.options.retry ?? {};
  if (failure.retry && attempt < attempts) return undefined;

  const handoff: Handoff = { ...(declined ?? bareHandoff({})), status: "failed", reason, resolves: [] };
  if (tolerated && !declined) handoff.output = (await addTurns(step, execution, handoff, progress)).output;
  if (tolerated && !failure.failsRun)
    return { handoff: { ...handoff, openIssues: [...handoff.openIssues, message] }, metadata };
  // The cause would show what the message masks.
  const options = reason === failure.message ? { cause: failure.cause } : {};
  const error = new (failure.failsRun ? RunHalted : StepError)(code, path, message, options);
  return { handoff, metadata, error, declined: declined !== undefined };
}

function createAttempt(
  { step, given, ...shared }: Attempts,
  inputs: Values,
  signal: AbortSignal,
  timeout: Timeout,
): Attempt {
  const { execution, metadata } = shared;
  const { path, runtime } = execution;
  const number = metadata.attempts;
  const ctx: StepContext = {
    signal,
    // Made on demand, since it hashes every input.
    get idempotencyKey(): string {
      metadata.idempotencyKey ??= runtime.effects?.keyFor(path, given) ?? fingerprint([execution.seed, path, given]);
      return metadata.idempotencyKey;
    },
    context: runtime.context,
    runId: runtime.runId ?? "",
    step: path,
  };
  // Only a conversation that holds a failed call is worth a look in the ledger.
  const said = (step.conversation && (given.values[step.conversation.field] as Message[])) || [];
  const listThrown = async (): Promise<ThrownCall[]> =>
    (said.some(({ role, content }) => role === "tool" && content.includes("Error: ")) &&
      runtime.effects?.listThrown(path)) ||
    [];
  return {
    ...shared,
    path,
    number,
    inputs,
    ctx,
    engine: runtime.engine,
    model: runtime.model,
    needsConfidence: execution.contested.length > 0,
    untrusted: execution.untrusted ?? findUntrustedRead(step),
    waits: execution.task?.waits,
    replay: runtime.replay,
    probe: runtime.probe,
    delegate: execution.subAgents && createDelegate(execution.subAgents, timeout, step.options.onError === "continue"),
    effects: step.toolEffects && { ...step.toolEffects, tick: () => tick(runtime), listThrown },
    note: (entry) => runtime.recorder?.note({ step: path, attempt: number, ...entry }),
    admit: (request) => admitRequest(step.options.limit, runtime, timeout, request),
  };
}

/** Gives nothing unless the step is a conversation's agent, and someone listens. */
function createTokenStream(step: StepDefinition, { path, runtime, task }: Execution): TokenStream | undefined {
  const listener = runtime.onToken ?? task?.onToken;
  if (runtime.findStop?.() || !(listener || runtime.keepPartial)) return undefined;
  if (!step.conversation || STEP_KINDS[step.kind].speaksAs !== "assistant") return undefined;
  return new TokenStream(listener, { runId: runtime.runId ?? "", step: path }, runtime.keepPartial);
}

function checkInputSize({ options: { maxInputTokens }, conversation }: StepDefinition, given: StepInputs): void {
  if (maxInputTokens === undefined) return;
  const sizes = Object.entries(describeInputs(given)).map(([name, value]) => ({
    name,
    tokens: Math.min(countTokens(value), (name === conversation?.field && conversation.maxTokens) || Infinity),
  }));
  const total = sizes.reduce((sum, { tokens }) => sum + tokens, 0);
  if (total <= maxInputTokens) return;
  const largest = sizes.reduce((most, size) => (size.tokens > most.tokens ? size : most));
  const fix = `Read a summary of "${largest.name}" (${largest.tokens} tokens), list it in refs, or raise the budget.`;
  throw new AttemptError(
    "over_budget",
    `its inputs hold ${total} tokens, and maxInputTokens is ${maxInputTokens}. ${fix}`,
  );
}

/** Faults that only the run around the step can show. */
function faultsInRun({ status, output, confidence, resolves }: Handoff, execution: Execution): string[] {
  const claimed = execution.contested.filter((name) => name in output && confidence === undefined);
  const faults = claimed.map((name) => `It ${needsConfidence(name)}`);
  if (resolves.length === 0 || status === "failed" || !execution.task) return faults;
  const open = (execution.read("openIssues") as OpenIssue[]).map(({ id }) => id);
  const unknown = resolves.filter((id) => !open.includes(id));
  const fix = `Use an id from the "openIssues" read; open now: ${quoted(open)}.`;
  return unknown.length === 0
    ? faults
    : [...faults, `It resolves ${quoted(unknown)}, which is not an open issue. ${fix}`];
}

export function elapsedMs(began: number): number {
  return Math.round((performance.now() - began) * 100) / 100;
}
