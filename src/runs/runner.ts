// The calls that make a run go on. Each checks its arguments, takes the run in one transaction, and then takes a turn at it.

import { randomBytes } from "node:crypto";
import { type AnswerEntry, storedShape } from "../audit/entries.js";
import { BatonError } from "../errors.js";
import type { Model } from "../models/choose.js";
import { fingerprint } from "../serialization/codec.js";
import { copy, type Values } from "../serialization/copy.js";
import type { StepDefinition } from "../steps/contract.js";
import { signedHandoff } from "../steps/run-step.js";
import { parseContext } from "../steps/runtime.js";
import type { Transition } from "../storage/run-store.js";
import { describeType, quoted } from "../text/wording.js";
import { parseAnswer } from "../waits/questions.js";
import type { WorkflowDefinition } from "../workflow/definition.js";
import { nameInPath } from "../workflow/shape.js";
import { findIncompatibility } from "./deploy/compatibility.js";
import { executeRun } from "./execute-run.js";
import { hasLiveOwner } from "./lease.js";
import { type NewRun, prepareRerun, prepareRun } from "./new-run.js";
import type { Listener } from "./recorder.js";
import { busy, checkName, type RunRepository } from "./repository.js";
import type { Run, RunRecord, RunState } from "./run.js";
import { LeaseLost, RunWriter } from "./run-writer.js";

export interface CallOptions {
  /** Stops the steps. The call then gives a `queued` run, which `resume` or a worker finishes. */
  signal?: AbortSignal;
  onEvent?: Listener;
  /** With `false`, the call gives a `queued` run at once, and a worker takes it. */
  wait?: boolean;
}

/** A worker also has `drain`, to hand a run back once its current steps end. */
export type TurnCall = CallOptions & { drain?: AbortSignal };

export interface RunSettings<Context = unknown> {
  model?: Model;
  context?: Context;
}

type Claimed = Pick<Transition<RunState>, "status" | "owner">;
/** Takes the run, or gives one that there is no need to take. */
type Take = (claim: Claimed) => Promise<RunRecord>;

export class Runner {
  readonly #records: RunRepository;
  readonly #definition: WorkflowDefinition;
  readonly #settings: RunSettings;

  constructor(records: RunRepository, definition: WorkflowDefinition, settings: RunSettings) {
    this.#records = records;
    this.#definition = definition;
    this.#settings = settings;
  }

  async start(input: unknown, options: CallOptions & { id?: string } = {}): Promise<Run> {
    return this.#create(await prepareRun(this.#definition, input), options);
  }

  async rerun(id: string, options: CallOptions & { id?: string; input?: unknown; from?: string } = {}): Promise<Run> {
    const earlier = await this.#records.load(id);
    if (hasLiveOwner(earlier)) throw busy(id, "Wait for it, or cancel it, before you rerun it.");
    const { driver } = this.#records.connection.store;
    return this.#create(
      await prepareRerun(driver, this.#definition, earlier, options.input ?? {}, options.from),
      options,
    );
  }

  #create({ input, state, entry }: NewRun, options: CallOptions & { id?: string }): Promise<Run> {
    const { tenant, connection } = this.#records;
    const workflow = this.#definition.shape.name;
    const id =
      options.id === undefined
        ? `${workflow.replace(/\W+/g, "-").replace(/^-/, "").slice(0, 40)}-${randomBytes(8).toString("hex")}`
        : checkName("run id", options.id);
    return this.#run(options, input, async (claim) => {
      for (;;) {
        const created = await connection.store.create({ tenant, id, workflow }, { ...claim, state, entries: [entry] });
        const record = created ?? (await connection.store.get(tenant, id));
        if (!record) continue;
        const same =
          record.state.input.some((hash, at) => hash === state.input[at]) &&
          fingerprint(record.state.rerun) === fingerprint(state.rerun);
        if (same && record.workflow === workflow) return record;
        const holder = record.workflow === workflow ? "with another input" : `of the workflow "${record.workflow}"`;
        throw new BatonError(
          "id_taken",
          `The id "${id}" belongs to a run ${holder}. Choose another id, or use rerun to change the input.`,
        );
      }
    });
  }

  /** A worker's `resume`. `admit` gives the state with which to take the run, or nothing to leave it alone. */
  resumeIf(id: string, admit: (record: RunRecord) => Promise<RunState | undefined>, options: TurnCall): Promise<Run> {
    return this.#continue(id, options, async (record) => {
      const state = await admit(record);
      if (state) await this.#checkFree(record);
      return state && { state, entries: [] };
    });
  }

  resume(id: string, options: CallOptions = {}): Promise<Run> {
    return this.#continue(id, options, async (record) => {
      if (record.status === "cancelled")
        throw new BatonError("not_waiting", `The run "${id}" was cancelled. Use rerun to do its work again.`);
      if (record.status === "completed") return undefined;
      await this.#checkFree(record);
      return record.status === "waiting" ? undefined : { state: record.state, entries: [] };
    });
  }

  answer(id: string, questionId: string, value: unknown, options: CallOptions & { by?: string } = {}): Promise<Run> {
    const { fields, elements } = this.#definition;
    return this.#continue(id, options, async (record) => {
      const { state, status } = record;
      const asked = status === "cancelled" ? undefined : state.questions.find((question) => question.id === questionId);
      if (!asked) throw notWaiting(record, questionId);
      await this.#checkFree(record);
      if (options.by !== undefined && typeof options.by !== "string")
        throw new BatonError("invalid_answer", `"by" is ${describeType(options.by)}. Give the name of who answered.`);
      const answer = await parseAnswer(fields, asked, value, options.by);
      if (asked.kind === "human") await signedHandoff(elements.get(nameInPath(asked.step)) as StepDefinition, answer);
      const { about: _, ...said } = answer;
      const entry: AnswerEntry = {
        kind: "answer",
        step: asked.step,
        questionId,
        questionKind: asked.kind,
        question: asked.question,
        input: asked.shown,
        ...said,
      };
      const questions = state.questions.filter((question) => question !== asked);
      return {
        state: { ...state, questions, answers: [...state.answers, { ...answer, id: questionId }] },
        entries: [entry],
      };
    });
  }

  async #checkFree(record: RunRecord): Promise<void> {
    if (hasLiveOwner(record)) throw busy(record.id);
    const obstacle = await findIncompatibility(this.#records.connection.store.driver, record, this.#definition);
    if (!obstacle) return;
    const fix = "Finish it under the code that it started with, or use rerun to move it to the new code.";
    throw new BatonError(
      "workflow_changed",
      `The run "${record.id}" cannot go on under the changed workflow: ${obstacle}. ${fix}`,
    );
  }

  /** Takes an existing run. If another call changes it first, `decide` is asked again. */
  #continue(
    id: string,
    options: TurnCall,
    decide: (record: RunRecord) => Promise<Pick<Transition<RunState>, "state" | "entries"> | undefined>,
  ): Promise<Run> {
    const { text, hash } = storedShape(this.#definition.shape);
    return this.#run(options, undefined, async (claim) => {
      for (;;) {
        const record = await this.#records.load(id);
        const change = await decide(record);
        if (!change) return record;
        const entries = [...(record.state.shape === hash ? [] : [{ kind: "deploy", shape: text }]), ...change.entries];
        const taken = await this.#records.connection.store.transition(record, {
          ...claim,
          state: { ...change.state, shape: hash },
          entries,
        });
        if (taken) return taken;
      }
    });
  }

  async #run({ signal, onEvent, wait = true, drain }: TurnCall, fresh: Values | undefined, take: Take): Promise<Run> {
    const records = this.#records;
    const { store, leases } = records.connection;
    if (!wait) return copy(await records.view(await take({ status: "queued", owner: null })));
    const context = await parseContext(this.#definition.contextSchema, this.#settings.context);
    return leases.hold(async (owner) => {
      const record = await take({ status: "running", owner });
      if (record.owner !== owner) return records.view(record);
      const writer = new RunWriter(store, record);
      const halt = (): void => writer.halt();
      if (signal?.aborted || records.connection.closing) halt();
      signal?.addEventListener("abort", halt);
      const ended = executeRun(store.driver, this.#definition, writer, {
        model: this.#settings.model,
        context,
        drain,
        onEvent,
        fresh,
      });
      const active = { writer, ended };
      leases.active.set(record.thread, active);
      try {
        await ended;
        return copy(await records.view(writer.record));
      } catch (error) {
        if (!(error instanceof LeaseLost)) throw error;
        const now = await records.get(record.id);
        if (now.status === "cancelled") return now;
        throw new BatonError(
          "busy",
          `The run "${record.id}" was taken over while this call was stalled, and the call has written nothing since. Use get to follow it.`,
        );
      } finally {
        signal?.removeEventListener("abort", halt);
        if (leases.active.get(record.thread) === active) leases.active.delete(record.thread);
        await writer.close();
      }
    });
  }
}

function notWaiting({ id, status, state }: RunRecord, questionId: string): BatonError {
  const open = status === "cancelled" ? [] : state.questions.map((question) => question.id);
  const next =
    open.length > 0
      ? `Open now: ${quoted(open)}.`
      : `The run is ${status}${status === "failed" ? "; resume it first" : ""}.`;
  return new BatonError(
    "not_waiting",
    `The run "${id}" is not waiting on the question "${questionId}": it was answered already, or never asked. ${next}`,
  );
}
