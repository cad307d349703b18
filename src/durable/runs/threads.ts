// The runs behind the threads of `runs.compile()`. A thread's first run has its id, and each later one is `<thread>:<n>`.

import { mergeConfigs } from "@langchain/core/runnables";
import { Transcript } from "../../agents/transcript.js";
import { isConversation } from "../../core/conversation/field.js";
import type { Message } from "../../core/conversation/messages.js";
import { BatonError, StepError } from "../../core/errors.js";
import { getAnswerRules, type WorkflowDefinition } from "../../core/flow/definition.js";
import { isPlainObject, mapValues, type Values } from "../../core/values/copy.js";
import { toJson } from "../../core/values/json.js";
import { takeName } from "../../core/waits/answers.js";
import { getGraph } from "../../engine/build-graph.js";
import { continueConversation } from "../../langgraph/chat.js";
import type { ThreadCall, ThreadState, Threads } from "../../langgraph/compiled/durable-graph.js";
import { keyAnswers } from "../../langgraph/compiled/resume.js";
import { hasLiveOwner } from "../execution/lease.js";
import type { RunSettings, WorkerCall } from "../execution/own-run.js";
import { RunCheckpoint } from "../storage/checkpointer/run-checkpoint.js";
import type { Driver } from "../storage/driver.js";
import { addProgress, loadProgress, selectProgress } from "../storage/runs/progress-rows.js";
import { listNumberedRuns } from "../storage/threads.js";
import { loadWaits, type StoredWait } from "../storage/waits/wait-rows.js";
import { findQuestion } from "./delivery.js";
import { prepareRun } from "./new-run.js";
import { busy, type RunRepository } from "./repository.js";
import { hasEnded, type RunRecord, toQuestion } from "./run.js";
import { createRunId, Runner } from "./runner.js";
import { waitForRest } from "./watch.js";

/** Where a run's saved progress keeps the inputs of a chat that came while an agent was among its calls. */
const LATER = "__later";

interface Turn {
  /** The run that holds it now: a rerun may have taken the first one's place. */
  record: RunRecord;
  /** Each has only its own new messages. */
  later: Values[];
}

function toInterrupt(wait: StoredWait): ThreadState["tasks"][number]["interrupts"][number] {
  const { id, shown, subject: _, askedAt, ...question } = toQuestion(wait);
  const value = { ...question, shown: toJson(shown), ...(wait.event && { event: wait.event }) };
  return { id, value: { ...value, ...(question.dueAt && { askedAt }) }, response_schema: wait.schema };
}

export class RunThreads implements Threads {
  readonly #records: RunRepository;
  readonly #definition: WorkflowDefinition;
  readonly #settings: RunSettings;
  readonly #driver: Driver;
  readonly #talks: string[];

  constructor(records: RunRepository, definition: WorkflowDefinition, settings: RunSettings) {
    this.#records = records;
    this.#definition = definition;
    this.#settings = settings;
    this.#driver = records.connection.store.driver;
    this.#talks = definition.spec.input.flatMap(({ name }) => (isConversation(definition.fields, name) ? [name] : []));
  }

  async load(thread: string): Promise<ThreadState | undefined> {
    const { turn } = await this.#find(thread);
    return turn && this.#describe(turn);
  }

  async run(call: ThreadCall): Promise<ThreadState> {
    const { caller, thread = createRunId(this.#definition.spec.name) } = call;
    const { callbacks } = mergeConfigs({ callbacks: this.#settings.callbacks }, { callbacks: call.callbacks });
    const context = this.#settings.context ?? call.context;
    const runner = new Runner(this.#records, this.#definition, {
      ...this.#settings,
      callbacks,
      context,
    } as RunSettings);
    const options = { signal: call.signal, onToken: call.onToken, onSuperstep: call.onSuperstep } as WorkerCall;
    const { turn, nextId } = await this.#find(thread, caller);
    if (turn && hasLiveOwner(turn.record)) throw busy(turn.record.id);

    const start = async (raw: unknown, parsed?: Values, replaces?: RunRecord): Promise<RunRecord> => {
      const run = await prepareRun(this.#definition, raw, parsed && { input: parsed });
      const state = { ...run.state, turn: { thread, ...(caller && { caller: caller.id }) } };
      // The nodes of another graph may begin their runs at the same time.
      for (let id = nextId; ; id = (await this.#find(thread, caller && { ...caller, mayHaveRun: false })).nextId) {
        const record = await runner.startNew({ ...run, state, replaces }, { ...options, id });
        if (record) return record;
        if (!caller) throw busy(id);
      }
    };

    let record: RunRecord;
    if (turn && (caller || call.input === undefined)) {
      const resume = call.takeResume ? await call.takeResume() : call.resume;
      const own = await runner.forRun(turn.record.id);
      if (resume !== undefined) record = await this.#answer(own, turn.record, resume, { ...options, by: call.by });
      else record = turn.record.status === "rolled_back" ? turn.record : await own.resume(turn.record.id, options);
    } else if (call.input === undefined) {
      const fix = "Check the thread_id, or start it with an input.";
      throw new BatonError("not_found", `There is no thread "${thread}" to resume. ${fix}`);
    } else {
      const held = turn && this.#talks.length > 0 ? (await this.#describe(turn)).values : undefined;
      const continued = await continueConversation(this.#definition, async () => held, call.input);
      const unfinished = turn && !hasEnded(turn.record.status) ? turn.record : undefined;
      if (unfinished?.state.rollback)
        throw new BatonError("busy", `The run "${unfinished.id}" is being rolled back. Invoke it with null first.`);
      if (unfinished && continued && (await this.#isAmongCalls(unfinished))) {
        await this.#keepForLater(unfinished, continued, held as Values);
        record = await (await runner.forRun(unfinished.id)).resume(unfinished.id, options);
      } else record = await start(continued ? {} : call.input, continued, unfinished);
    }

    let rested = await this.#rest(record, call.signal);
    if (rested.record.status === "completed" && rested.later.length > 0) {
      const { values } = await this.#describe(rested);
      const input = { ...rested.later.at(-1), ...Object.fromEntries(this.#talks.map((name) => [name, values[name]])) };
      rested = await this.#rest(await start({}, input), call.signal);
    }
    return this.#describe(rested);
  }

  /** The thread's newest run, or the one that a caller has begun, and the id for another. */
  async #find(thread: string, caller?: ThreadCall["caller"]): Promise<{ turn?: Turn; nextId: string }> {
    const { connection, tenant } = this.#records;
    const numbers = await this.#driver.read(() => listNumberedRuns(tenant, thread));
    const nextId = `${thread}:${(numbers[0] ?? (caller ? 0 : 1)) + 1}`;
    for (const number of caller?.mayHaveRun === false ? [] : numbers) {
      const record = await connection.store.get(tenant, `${thread}:${number}`);
      const { turn } = record?.state ?? {};
      if (record && turn?.thread === thread && turn.caller === caller?.id)
        return { turn: await this.#follow(await this.#records.load(record.id)), nextId };
    }
    if (caller) return { nextId };
    const first = await connection.store.get(tenant, thread);
    if (!first) return { nextId: thread };
    const owner = first.state.turn?.thread ?? thread;
    if (owner !== thread)
      throw new BatonError("id_taken", `"${thread}" is a run of the thread "${owner}". Choose another thread_id.`);
    return { turn: await this.#follow(await this.#records.load(thread)), nextId };
  }

  async #follow(record: RunRecord): Promise<Turn> {
    const later = this.#talks.length > 0 ? ((await loadProgress(this.#driver, record.thread, LATER)) as Values[]) : [];
    const { replacedBy } = record.state;
    if (!replacedBy) return { record, later };
    const turn = await this.#follow(await this.#records.load(replacedBy));
    return { ...turn, later: [...later, ...turn.later] };
  }

  /** The run once it has ended or waits. Any other outcome is thrown. */
  async #rest(given: RunRecord, signal: AbortSignal | undefined): Promise<Turn> {
    // An answer goes to the call that took the run just before it.
    const record = given.status === "running" ? await waitForRest(this.#records, given, signal) : given;
    const { id, status, state } = record;
    const error = status === "failed" ? state.error : state.rollback?.cause;
    if (error) throw new StepError(error.code, error.step, error.message);
    if (status === "completed" || status === "waiting") return this.#findTurn(record);
    signal?.throwIfAborted();
    if (!hasEnded(status)) throw new BatonError("busy", `The run "${id}" was stopped. Invoke it with null to go on.`);
    throw new BatonError("not_waiting", `The run "${id}" was ${status.replace("_", " ")}. Use rerun to do it again.`);
  }

  /** A rerun's turn begins with the run whose place it took. */
  async #findTurn(record: RunRecord): Promise<Turn> {
    const { connection, tenant } = this.#records;
    const earlier = record.state.rerun && (await connection.store.get(tenant, record.state.rerun.id));
    return earlier?.state.replacedBy === record.id ? this.#findTurn(earlier) : this.#follow(record);
  }

  async #answer(
    runner: Runner,
    asked: RunRecord,
    resume: unknown,
    { by, ...options }: WorkerCall & { by: string | undefined },
  ): Promise<RunRecord> {
    const waits = new Map((await this.#listWaits(asked)).map((wait) => [wait.id, wait]));
    // An answer to a question that was withdrawn is told what won.
    for (const id of isPlainObject(resume) ? Object.keys(resume) : [])
      if (/^[0-9a-f]{32}$/.test(id) && !waits.has(id)) await findQuestion(this.#records.connection.store, asked, id);
    let record = asked;
    for (const [id, raw] of Object.entries(keyAnswers([...waits.keys()], resume))) {
      const wait = waits.get(id) as StoredWait;
      const { step, event } = wait;
      const [value, name] = takeName(getAnswerRules(this.#definition, step), wait, raw);
      const signed = { ...options, ...((by ?? name) !== undefined && { by: by ?? name }) } as WorkerCall;
      record = await (event
        ? runner.send(asked.id, event.name, value, { ...signed, subject: event.subject, key: id } as WorkerCall)
        : runner.answer(asked.id, id, value, signed));
    }
    return record;
  }

  async #listWaits({ status, thread }: RunRecord): Promise<StoredWait[]> {
    const waits = hasEnded(status) ? [] : await loadWaits(this.#driver, thread, "open");
    return waits.toSorted((a, b) => Number(a.rank > b.rank) - Number(a.rank < b.rank));
  }

  /** A new run would forget the calls that an agent has made or asked about, and make them again. */
  async #isAmongCalls({ thread }: RunRecord): Promise<boolean> {
    const steps = await this.#driver.read(() => selectProgress(this.#driver, thread));
    return [...steps].some(([step, records]) => !step.startsWith("__") && new Transcript(records).batches.length > 0);
  }

  async #keepForLater(record: RunRecord, input: Values, held: Values): Promise<void> {
    const { id, thread, status, state } = record;
    const added = mapValues(input, (value, name) =>
      this.#talks.includes(name) ? (value as Message[]).slice((held[name] as Message[] | undefined)?.length) : value,
    );
    const kept = await this.#records.connection.store.transition(record, {
      ...{ status, state, owner: null, entries: [] },
      *delivery() {
        yield* addProgress(thread, LATER, added);
        return true;
      },
    });
    if (!kept) throw busy(id);
  }

  async #describe({ record, later }: Turn): Promise<ThreadState> {
    const { id, thread, status, state, updatedAt } = record;
    const root = await this.#driver.read(() => RunCheckpoint.load(this.#driver, thread, "", new Set()));
    const values: Values = { ...root?.values, ...(status === "completed" && state.result) };
    // The run's end adds an issue for each effect that stands off its path.
    if (status === "completed") values.openIssues = (await this.#records.view(record)).openIssues;
    for (const name of later.length > 0 ? this.#talks : [])
      values[name] = [values, ...later].flatMap((each) => each[name] ?? []);
    const waits = await this.#listWaits(record);
    const { nodes, first } = getGraph(this.#definition);
    const next = hasEnded(status) ? [] : (root?.next ?? first);
    const findNode = (path: string): string | undefined =>
      next.find((node) => nodes.get(node)?.names?.has(path.split(/[[/]/, 1)[0] as string)) ?? next[0];
    const tasks = next.map((name) => ({
      id: root?.taskId(name) ?? name,
      name,
      interrupts: waits.filter(({ step }) => findNode(step) === name).map(toInterrupt),
      ...(status === "failed" && state.error && findNode(state.error.step) === name && { error: state.error }),
    }));
    return { runId: id, checkpointId: root?.id ?? id, updatedAt, values, tasks };
  }
}
