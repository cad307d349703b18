// Runs a run that this process owns, until it ends, waits, fails or is stopped.

import { errorMessage, StepError } from "../../core/errors.js";
import { hasSensitiveFields, type WorkflowDefinition } from "../../core/flow/definition.js";
import { RunSecrets, type SecretRecords } from "../../core/redaction/run-secrets.js";
import { LONG } from "../../core/redaction/secrets.js";
import { RunAborted, RunHalted, type Runtime } from "../../core/steps/runtime.js";
import { quoted } from "../../core/text/wording.js";
import type { Values } from "../../core/values/copy.js";
import { Paused } from "../../core/waits/wait.js";
import { getGraph } from "../../engine/build-graph.js";
import { firstUpdate, readResult } from "../../engine/input-result.js";
import { rootScope } from "../../engine/scope.js";
import { ENGINE, outsideGraph } from "../../langgraph/internals.js";
import { filterEntries, loadAudit } from "../audit/entries.js";
import type { Fold } from "../audit/history.js";
import { listSecretRecords } from "../audit/redactor.js";
import { RunEffects } from "../effects/run-effects.js";
import { relabel } from "../runs/labels.js";
import { rollBack } from "../runs/rollback.js";
import type { RunRecord, RunState, RunStatus } from "../runs/run.js";
import type { Driver } from "../storage/driver.js";
import { saveFailure } from "../storage/notice-rows.js";
import { loadWaits } from "../storage/waits/wait-rows.js";
import { type Listener, RunRecorder } from "./recorder.js";
import { GraphRunner, type SuperstepListener } from "./run-graph.js";
import { RunHistory } from "./run-history.js";
import { RunWaits } from "./run-waits.js";
import type { RunWriter } from "./run-writer.js";
import { createSpending } from "./spending.js";

export interface ExecuteOptions
  extends Pick<Runtime, "model" | "prices" | "context" | "contexts" | "drain" | "onToken" | "clock" | "probe"> {
  onEvent?: Listener | undefined;
  onSuperstep?: SuperstepListener | undefined;
  /** The parsed input of a run that was created just now, and so has nothing to load. */
  fresh?: Values | undefined;
  /** The code that an undo may come from, and the context before any of that has parsed it. */
  versions: WorkflowDefinition[];
  givenContext: unknown;
}

export async function loadSecretRecords(
  driver: Driver,
  thread: number,
  definitions: WorkflowDefinition[],
): Promise<SecretRecords[]> {
  const audit = await loadAudit(driver, thread, true);
  return definitions.flatMap((definition) => listSecretRecords(definition, audit));
}

/** A fact from the input is in every step's sight to the end. Any other field's value may be left only in the audit. */
function mayLoseSecrets(definition: WorkflowDefinition): boolean {
  const { spec, sensitive, children } = definition;
  // No step sees across a call.
  if (children.size > 0) return hasSensitiveFields(definition);
  const isKept = (name: string): boolean =>
    spec.fields[name]?.layer === "fact" && spec.input.some((fieldRef) => fieldRef.name === name);
  return ![...sensitive.keys()].every(isKept);
}

/** An owner may have come past the user's next turn, and died before it could store that the stop was over. */
async function loadStop(driver: Driver, { thread, state: { stopped } }: RunRecord): Promise<RunState["stopped"]> {
  const since = stopped ? await loadAudit(driver, thread, false, { after: stopped.seq }) : [];
  const turns = filterEntries(since, "answer", "deadline").filter(
    ({ role, questionKind }) => role && questionKind === "human",
  );
  return turns.length > 0 ? undefined : stopped;
}

export async function executeRun(
  driver: Driver,
  definition: WorkflowDefinition,
  writer: RunWriter,
  options: ExecuteOptions,
): Promise<void> {
  const { thread, tenant, id, state } = writer.record;
  const { fresh, onEvent, onSuperstep, versions, givenContext, ...shared } = options;
  const newest = versions.find(({ previous }) => previous.includes(definition)) ?? definition;
  writer.labels = (await relabel(driver, writer.record, definition, newest)) ?? writer.labels;
  const history = await RunHistory.open(writer);
  const effects = await RunEffects.open({ writer, versions, givenContext }, !!fresh);
  const recorder = new RunRecorder(writer, history, effects, onEvent);
  const waits = new RunWaits(
    definition,
    writer,
    recorder,
    effects,
    fresh ? [] : await loadWaits(driver, thread, "taken"),
  );
  const runner = new GraphRunner(writer, recorder, waits, definition.onFailure === "rollback");

  const stop = await loadStop(driver, writer.record);
  const findStop = (): Record<string, string> | undefined => (waits.hasOpenedTurn ? undefined : stop?.said);

  function release(status: RunStatus, change: Partial<RunState>, notes?: Partial<Fold>): Promise<void> {
    const { error, held, stopped, takenUpAt, summary, history: short, longHistory, ...kept } = state;
    // A run that was stopped while it went on beside a failure is still to end up failed.
    const failure = held && status === "queued" && { error, held };
    return writer.release({
      status,
      restarted: recorder.restarted,
      expired: runner.expired,
      dropWaits: !!change.rollback,
      suspendWaits: status === "failed" && !change.held,
      state: {
        ...kept,
        ...(findStop() && { stopped }),
        ...failure,
        ...change,
        ...history.store(definition.spec, notes),
      },
    });
  }

  /** To be followed at once by a release, whose commit it shares. */
  function announce(error: NonNullable<RunState["error"]>): void {
    writer.addWork(function* () {
      yield* saveFailure(writer.record, error);
    });
  }

  /** Some nodes have failed, and the other branches can still go on. The run keeps its first error. */
  function hold(error: RunState["error"]): Promise<void> {
    // What was stopped on the way has neither ended nor paused.
    const restedAt = writer.signal.aborted || options.drain?.aborted ? undefined : writer.seq;
    const held = [...runner.held, ...recorder.restarted];
    return release("failed", { error: state.held ? state.error : error, held, restedAt });
  }

  const graph = getGraph(definition);
  const resumed = fresh || state.rollback ? undefined : await runner.load(graph, "");
  const recall = (): Promise<SecretRecords[]> =>
    loadSecretRecords(driver, thread, state.rollback ? versions : [definition]);
  const secrets = new RunSecrets(state.rollback || (resumed && mayLoseSecrets(definition)) ? recall : undefined);
  const spending = createSpending(writer, history);
  const runtime = {
    ...shared,
    engine: ENGINE,
    tenant,
    runId: id,
    recorder,
    effects,
    secrets,
    spending,
    findStop,
    keepPartial: state.isHeard ? (step: string, texts: string[]) => writer.partials.set(step, texts) : undefined,
    signal: writer.signal,
  };
  if (state.rollback) {
    const [status, change, ...notes] = await rollBack(runtime);
    if (status === "failed" && change.error) announce(change.error);
    return release(status, change, ...notes);
  }
  const loadInput = async (): Promise<Values> => (await loadAudit(driver, thread, true, { upTo: 1 }))[0]?.input ?? {};
  const root = resumed ?? runner.begin(graph, "", firstUpdate(definition, fresh ?? (await loadInput())));
  secrets.learn(definition.sensitive, [fresh ?? root.values]);
  let result: Values;
  try {
    await effects.checkShared(runtime);
    // A run that is started from inside a node is a run of its own, and finds nothing of that node's config.
    await outsideGraph(() => runner.runRoot(graph, rootScope(runtime), root, onSuperstep));
    const skipped = (await history.load()).listRemaining(definition.spec);
    if (skipped.length > 0)
      throw new Error(`it ended without running ${quoted(skipped)}. Use rerun() to finish the work.`);
    result = await readResult(definition, root.values);
  } catch (error) {
    if (writer.failure) throw writer.failure;
    if (error instanceof Paused) return state.held ? hold(state.error) : release("waiting", { restedAt: writer.seq });
    if (error instanceof RunAborted) return release("queued", {});
    // The database failed to read, which is no fault of the run's.
    if (error instanceof Error && error.name === "BatonError") throw error;
    const {
      code,
      step,
      message: words,
    } = error instanceof StepError ? error : new StepError("step_failed", "", `The run failed: ${errorMessage(error)}`);
    // A step's own failure is masked already. A merge's claims and a person's reason can quote a sensitive value too.
    await secrets.recall();
    secrets.learn(definition.sensitive, [root.values]);
    const message = secrets.all.redact(words, LONG);
    for (const record of runner.withFailure.values()) record();
    if (!(error instanceof StepError)) recorder.note({ kind: "error", step, code, message });
    announce({ code, step, message });
    if (definition.onFailure !== "rollback" || error instanceof RunHalted)
      return runner.failures.has(error)
        ? hold({ code, step, message })
        : release("failed", { error: { code, step, message } });
    // The failure and the start of the rollback are stored together, so no crash can come between them.
    recorder.note({ kind: "rollback" });
    return release("running", { rollback: { cause: { code, step, message } } });
  }
  const standing = await effects.nameStanding((await history.load()).hasFailures);
  recorder.note({
    kind: "end",
    status: "completed",
    output: result,
    ...(standing.length > 0 && { openIssues: standing }),
  });
  const { decisions, openIssues = [] } = root.values as unknown as Fold;
  return release(
    "completed",
    { result },
    { decisions, openIssues: [...openIssues, ...standing], lastWords: new Map() },
  );
}
