// Runs a step's body: its limit, attempts and timeout, and the check of what it returns.

import { setTimeout as sleep } from "node:timers/promises";
import type { Message } from "../conversation/messages.js";
import { createTokenStream } from "../conversation/token-stream.js";
import { addTurns } from "../conversation/turns.js";
import { StepError } from "../errors.js";
import { STEP_KINDS } from "../kinds.js";
import { redactError, redactHandoff } from "../redaction/run-secrets.js";
import { needsConfidence } from "../state/merge.js";
import { type OpenIssue, raiseIssues } from "../state/notes.js";
import { quoted } from "../text/wording.js";
import { fingerprint } from "../values/codec.js";
import type { Values } from "../values/copy.js";
import { countTokens } from "../values/tokens.js";
import { Paused } from "../waits/wait.js";
import { admitRequest, runWithinLimit, Timeout } from "./admission.js";
import { AttemptError, toAttemptError } from "./attempt-error.js";
import type { Attempt, Body, StepDefinition } from "./contract.js";
import { bareHandoff, checkHandoff, type Handoff } from "./handoff.js";
import { copyInputs, describeRefs } from "./inputs.js";
import { findUntrustedRead } from "./problems.js";
import type { StepEntry, ThrownCall } from "./recorder.js";
import { type Execution, RunAborted, RunHalted, throwIfAborted, tick, timestamp } from "./runtime.js";
import { Progress } from "./task.js";

const MODEL_ATTEMPTS = 3;
const BACKOFF_MS = 250;
const LONGEST_BACKOFF_MS = 30_000;

export type Metadata = Pick<StepEntry, "executor" | "attempts" | "tokens" | "idempotencyKey" | "loaded" | "unused">;

export interface AttemptsResult {
  handoff: Handoff;
  metadata: Metadata;
  /** A final failure that `onError` does not cover. */
  error?: StepError;
  /** The body returned `"failed"`, rather than throwing. */
  declined?: boolean;
}

export interface StepInputs {
  values: Values;
  refs: Values;
  /** See `StepDefinition.variant`. */
  variant?: string | undefined;
}

export function describeInputs({ values, refs }: StepInputs): Values {
  return { ...values, ...describeRefs(refs) };
}

/** Waits for `body`, but no longer than the timeout or the run. The signal tells the body that nobody is waiting. */
async function runWithTimeout(
  step: StepDefinition,
  { runtime, path, isUndo }: Execution,
  body: (signal: AbortSignal, timeout: Timeout) => unknown,
): Promise<unknown> {
  throwIfAborted(runtime);
  const { timeoutMs } = step.options;
  const controller = new AbortController();
  const timedOut = (): AttemptError =>
    new AttemptError("timeout", `it did not finish within ${timeoutMs} ms. Raise timeoutMs, or make it faster.`, {
      retry: true,
    });
  let giveUp = (_: Error): void => {};
  const halt = (): void => giveUp(new RunAborted());
  const timeout = new Timeout(timeoutMs, () => giveUp(timedOut()));
  runtime.signal?.addEventListener("abort", halt);
  try {
    const returned = await new Promise((resolve, reject) => {
      giveUp = (reason) => {
        reject(reason);
        controller.abort(reason);
      };
      const running = runtime.engine.isolate(async () => body(controller.signal, timeout));
      runtime.probe?.({ step: path, undo: isUndo }, running);
      running.then(resolve, reject);
    });
    if (timeout.hasPassed) throw timedOut();
    return returned;
  } finally {
    timeout.stop();
    runtime.signal?.removeEventListener("abort", halt);
  }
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

export async function runAttempts(
  step: StepDefinition,
  body: Body,
  execution: Execution,
  given: StepInputs,
): Promise<AttemptsResult> {
  const { path, runtime } = execution;
  const metadata: Metadata = { executor: "code", attempts: 0 };
  const memory = {};
  const progress = execution.task?.progress ?? new Progress();
  const tokenStream = createTokenStream(step, execution);
  const tolerated = step.options.onError === "continue";
  let previous: AttemptError | undefined;
  // Only a conversation that holds a failed call is worth a look in the ledger.
  const said = (step.conversation && (given.values[step.conversation.field] as Message[])) || [];
  const listThrown = async (): Promise<ThrownCall[]> =>
    (said.some(({ role, content }) => role === "tool" && content.includes("Error: ")) &&
      runtime.effects?.listThrown(path)) ||
    [];

  async function attempt(): Promise<Handoff> {
    const number = metadata.attempts;
    if (number === 1) checkInputSize(step, given);
    const { inputs, unused, loaded } = copyInputs(given.values, given.refs);
    if (number > 1) tokenStream?.beginAttempt();
    const run = (signal: AbortSignal, timeout: Timeout): unknown => {
      const ctx = {
        signal,
        // Made on demand, since it hashes every input.
        get idempotencyKey(): string {
          metadata.idempotencyKey ??=
            runtime.effects?.keyFor(path, given) ?? fingerprint([execution.seed, path, given]);
          return metadata.idempotencyKey;
        },
        context: runtime.context,
        runId: runtime.runId ?? "",
        step: path,
      };
      const note: Attempt["note"] = (entry) => runtime.recorder?.note({ step: path, attempt: number, ...entry });
      const needsConfidence = execution.contested.length > 0;
      return body({
        path,
        number,
        inputs,
        ctx,
        execution,
        engine: runtime.engine,
        model: runtime.model,
        needsConfidence,
        untrusted: execution.untrusted ?? findUntrustedRead(step),
        previous,
        memory,
        progress,
        waits: execution.task?.waits,
        replay: runtime.replay,
        probe: runtime.probe,
        effects: step.toolEffects && { ...step.toolEffects, tick: () => tick(runtime), listThrown },
        metadata,
        tokenStream,
        note,
        admit: (request) => admitRequest(step.options.limit, runtime, timeout, request),
      });
    };
    // An agent's limit counts its requests instead.
    const limit = STEP_KINDS[step.kind].work === "code" || step.replaced ? step.options.limit : undefined;
    const work = (): Promise<unknown> =>
      runWithinLimit(limit, runtime, async () => {
        if (step.undo && number === 1) await runtime.effects?.saveStart(path, given, progress, tick(runtime));
        return runWithTimeout(step, execution, run);
      });
    const returned = await (runtime.limit?.(work) ?? work());
    const checked = await checkHandoff(step, returned);
    const faults = checked.faults ?? faultsInRun(checked.value, execution);
    if (!checked.value || faults.length > 0) {
      const message = `its result does not fit its contract. ${faults.join(" ")}`;
      throw new AttemptError("contract_violation", message, { retry: metadata.executor === "model" });
    }
    if (unused.size > 0) metadata.unused = [...unused];
    if (loaded.size > 0) metadata.loaded = [...loaded];
    if (checked.value.status === "completed") tokenStream?.finish(checked.value.reply ?? "");
    const handoff = await addTurns(step, execution, checked.value, progress);
    return redactHandoff(execution, handoff, given.values, given.refs);
  }

  for (;;) {
    metadata.attempts += 1;
    const [startedAt, began] = [timestamp(runtime), performance.now()];
    let declined: Handoff | undefined;
    try {
      const handoff = await attempt();
      if (handoff.status !== "failed") return { handoff, metadata };
      declined = handoff;
      previous = new AttemptError("step_failed", handoff.reason ?? "it gave no reason.");
    } catch (thrown) {
      if (thrown instanceof RunAborted || runtime.signal?.aborted) throw new RunAborted();
      if (thrown instanceof Paused) throw thrown;
      previous = toAttemptError(thrown, runtime.engine);
    }
    const { attempts = metadata.executor === "model" ? MODEL_ATTEMPTS : 1, backoffMs = BACKOFF_MS } =
      step.options.retry ?? {};
    const reason = await redactError(execution, previous.message, given.values, given.refs);
    const tries = metadata.attempts > 1 ? ` after ${metadata.attempts} attempts` : "";
    const message = `${execution.isUndo ? "The undo of" : "Step"} "${path}" failed${tries}: ${reason}`;
    const code = execution.isUndo ? "undo_failed" : previous.code;
    const last = !previous.retry || metadata.attempts >= attempts;
    const notes = declined && !tolerated ? toNotes(path, declined) : {};
    const timing = { attempt: metadata.attempts, executor: metadata.executor, startedAt, durationMs: elapsedMs(began) };
    runtime.recorder?.note({
      kind: "error",
      step: path,
      code,
      message,
      input: describeInputs(given),
      ...(step.undo && step.refs.length > 0 && { refs: given.refs }),
      ...timing,
      ...notes,
    });
    if (last) {
      // The cause would show what the message masks.
      const Failure = previous.failsRun ? RunHalted : StepError;
      const error = new Failure(code, path, message, reason === previous.message ? { cause: previous.cause } : {});
      const handoff: Handoff = { ...(declined ?? bareHandoff({})), status: "failed", reason, resolves: [] };
      if (tolerated && !declined) handoff.output = (await addTurns(step, execution, handoff, progress)).output;
      if (tolerated && !previous.failsRun)
        return { handoff: { ...handoff, openIssues: [...handoff.openIssues, message] }, metadata };
      return { handoff, metadata, error, declined: declined !== undefined };
    }
    if (runtime.clock?.skipsWaits) continue;
    const backoff = Math.min(backoffMs * 2 ** (metadata.attempts - 1), Math.max(backoffMs, LONGEST_BACKOFF_MS));
    await sleep(previous.afterMs ?? backoff, undefined, { signal: runtime.signal }).catch(() =>
      throwIfAborted(runtime),
    );
  }
}

/** A handoff's decisions and issues as the run keeps them. Empty lists are left out. */
export function toNotes(path: string, { decisions, openIssues }: Handoff): Pick<StepEntry, "decisions" | "openIssues"> {
  return {
    ...(decisions.length > 0 && { decisions: decisions.map((decision) => ({ step: path, ...decision })) }),
    ...(openIssues.length > 0 && { openIssues: raiseIssues(path, openIssues) }),
  };
}

export function elapsedMs(began: number): number {
  return Math.round((performance.now() - began) * 100) / 100;
}
