// On a plain checkpointer a wait is an interrupt, and its due time and outcome are kept beside its node's writes.

import { createHash } from "node:crypto";
import { type BaseCheckpointSaver, type Interrupt, interrupt, isGraphInterrupt } from "@langchain/langgraph";
import { BatonError, StepError } from "../core/errors.js";
import { WAIT_KINDS } from "../core/kinds.js";
import { quoted } from "../core/text/wording.js";
import { isPlainObject } from "../core/values/copy.js";
import { toJson } from "../core/values/json.js";
import { seal, unseal } from "../core/values/sealed.js";
import { type AnswerRules, buildAnswerSchema, parseAnswer, takeName } from "../core/waits/answers.js";
import { DUE, type Outcome, type Rival, type WaitRequest, type Waits } from "../core/waits/wait.js";
import { HIDDEN } from "../engine/channels.js";
import {
  checkpointConfig,
  getCheckpointer,
  getTaskId,
  hasAnswersById,
  insideNode,
  isAnswered,
  type NodeConfig,
  openQuestions,
  peekAnswer,
  peekAnswerById,
  servedUser,
} from "./internals.js";
import type { SideWrites } from "./side-writes.js";

interface Times {
  askedAt: number;
  dueAt: number;
}

/** The wait that won a `firstOf`. With no outcome, it fell due. */
export interface Won {
  step: string;
  choice: string;
  /** The ids of its rivals' interrupts. */
  withdrawn: string[];
  outcome?: Outcome;
}

/** For an answer that a thread has refused: says what won instead, if it was to a wait that lost its race. */
export async function refuseWithdrawn(
  checkpointer: BaseCheckpointSaver,
  threadId: unknown,
  resume: unknown,
): Promise<void> {
  if (!isPlainObject(resume)) return;
  for await (const { checkpoint } of checkpointer.list({ configurable: { thread_id: threadId } })) {
    const won = unseal(checkpoint.channel_values[HIDDEN.won]).value as Won | undefined;
    const id = won?.withdrawn.find((each) => Object.hasOwn(resume, each));
    const cause = `"${won?.step}" came first, so the thread took the case "${won?.choice}"`;
    if (id) throw new BatonError("not_waiting", `The question "${id}" was withdrawn: ${cause}.`);
  }
}

/** Marks a node that has met a bare answer. */
const BARE = "bare answer";

const toIso = (time: number): string => new Date(time).toISOString();

export class GraphWaits implements Waits {
  /** What has won this node's race. The state carries it to the next node, which is given it as `handed`. */
  won: Won | undefined;
  readonly #handed: Won | undefined;
  /** The waits that this run of the node has left open, by id. A retry opens its own again. */
  readonly #open = new Map<string | undefined, Interrupt>();
  /** Those of its subgraphs, in the order in which they began. */
  readonly #nested: Interrupt[][] = [];
  readonly #rules: AnswerRules;
  readonly #config: NodeConfig;
  readonly #saved: SideWrites;
  /** How many times the step has failed at its deadline. */
  #restarts = 0;

  constructor(rules: AnswerRules, config: NodeConfig, saved: SideWrites, handed?: Won) {
    this.#handed = handed;
    this.#rules = rules;
    this.#config = config;
    this.#saved = saved;
  }

  get interrupts(): Interrupt[] {
    return [...this.#open.values(), ...this.#nested.flat()];
  }

  /** Gives the list for a subgraph's interrupts. */
  enterSubgraph(): Interrupt[] {
    const interrupts: Interrupt[] = [];
    this.#nested.push(interrupts);
    return interrupts;
  }

  isAnswered(): boolean {
    return isAnswered(this.#config);
  }

  restart(): Promise<void> {
    return this.#saved.set(`restart ${this.#restarts}`, true);
  }

  async race(rivals: Rival[]): Promise<string | undefined> {
    const waits = [];
    for (const { choice, request, rules } of rivals) {
      this.#checkCanPause(request);
      const id = this.#nameInterrupt(request.step);
      const times = await this.#fixTimes({ ...request, part: request.step });
      waits.push({ choice, request, rules, id, times, raw: peekAnswerById(this.#config, id) });
    }
    const [due] = waits
      .filter(({ times }) => times && times.dueAt <= Date.now())
      .sort((a, b) => (a.times as Times).dueAt - (b.times as Times).dueAt);
    // As a node of another graph, it may be given a bare answer.
    const [only, ...others] = waits.filter(({ request }) => request.kind !== "sleep");
    if (only && others.length === 0 && !hasAnswersById(this.#config)) only.raw = peekAnswer(this.#config);
    const [answered, second] = waits.filter(({ raw }) => raw !== undefined);
    if (answered && due && (answered !== due || due.request.kind !== "sleep")) {
      const fault = `"${due.request.step}" fell due at ${toIso((due.times as Times).dueAt)}, which picks the case "${due.choice}"`;
      throw new BatonError(
        "not_waiting",
        `The answer to "${answered.request.step}" is too late: ${fault}. Invoke the thread with null to go on.`,
      );
    }
    if (answered && second) {
      const both = quoted([answered.request.step, second.request.step]);
      throw new BatonError("invalid_answer", `Only one of ${both} can come first. Answer one of them.`);
    }
    const winner = due ?? answered;
    if (!winner) {
      for (const { request, times, id, rules } of waits) this.#interrupt(request, times, id, rules);
      return undefined;
    }
    const { choice, request, rules, raw, times } = winner;
    const withdrawn = waits.flatMap((wait) => (wait === winner ? [] : wait.id));
    const outcome = due ? undefined : await this.#parse(request, rules, times, raw);
    this.won = { step: request.step, choice, withdrawn, ...(outcome && { outcome }) };
    return choice;
  }

  #checkCanPause({ kind, step }: WaitRequest): void {
    const config = this.#config;
    if (!getCheckpointer(config)) {
      const what = kind === "sleep" ? "" : ` for ${WAIT_KINDS[kind].awaits}`;
      const fix = "Compile it with { checkpointer } and pass a thread_id, or start it with openDatabase().";
      throw new StepError("step_failed", step, `Step "${step}" must wait${what}, but the graph cannot pause. ${fix}`);
    }
  }

  /** `interrupt()` asks one question at a time, and a node may have several calls to approve, or several cases. */
  #nameInterrupt(part: string): string {
    return createHash("sha256")
      .update(getTaskId(this.#config) + part)
      .digest("hex")
      .slice(0, 32);
  }

  async #parse(request: WaitRequest, rules: AnswerRules, times: Times | undefined, raw: unknown): Promise<Outcome> {
    if (times && request.kind === "sleep")
      throw new BatonError(
        "not_waiting",
        `"${request.step}" sleeps until ${toIso(times.dueAt)}. Invoke the thread with null then.`,
      );
    const [value, name] = takeName(rules, request, raw);
    return parseAnswer(rules, request, value, servedUser(this.#config).name ?? name);
  }

  /** The request with the accepts that earlier runs of the node have kept. */
  async #addAccepts(request: WaitRequest): Promise<WaitRequest> {
    const { needed, part, acceptedBy = [] } = request;
    const next = needed && (await this.#saved.get<string>(`accept ${acceptedBy.length + 1} ${part}`));
    return next ? this.#addAccepts({ ...request, acceptedBy: [...acceptedBy, next] }) : request;
  }

  async check(asked: WaitRequest): Promise<Outcome | typeof DUE | undefined> {
    const request = await this.#addAccepts(asked);
    const { kind, step, part } = request;
    const config = this.#config;
    // A step that has failed at its deadline waits afresh.
    if (this.#handed?.step === step && !(await this.#saved.get("restart 0"))) return this.#handed.outcome ?? DUE;
    this.#checkCanPause(request);
    const id = kind === "tool" ? this.#nameInterrupt(part) : "";
    const earlier = id ? await this.#saved.get<Outcome>(`outcome ${part}`) : undefined;
    if (earlier) return earlier;

    const raw = id ? (peekAnswerById(config, id) ?? (await this.#peekBare(id))) : peekAnswer(config);
    const times = await this.#fixTimes(request);
    if (times && times.dueAt <= Date.now()) {
      if (raw === undefined || kind === "sleep") return DUE;
      const fix = "Invoke the thread with null to go on without an answer.";
      throw new BatonError("not_waiting", `The deadline of "${step}" passed at ${toIso(times.dueAt)}. ${fix}`);
    }
    const outcome = raw === undefined ? undefined : await this.#parse(request, this.#rules, times, raw);
    if (id && peekAnswer(config) !== undefined) await this.#saved.set(BARE, true);
    if (outcome?.pending) {
      const { acceptedBy = [], by } = outcome;
      await this.#saved.set(`accept ${acceptedBy.length} ${part}`, by);
      return void this.#interrupt({ ...request, acceptedBy }, times, id);
    }
    if (id && outcome) await this.#saved.set(`outcome ${part}`, outcome);
    else this.#interrupt(request, times, id);
    return outcome;
  }

  /**
   * In a hand-written graph nothing keys an answer by its question. The engine offers a bare one again on every later
   * run of the node, so it can serve only once, and only a call that was the node's one open question.
   */
  async #peekBare(id: string): Promise<unknown> {
    const config = this.#config;
    const raw = peekAnswer(config);
    if (raw === undefined || hasAnswersById(config)) return undefined;
    const saved = await getCheckpointer(config)?.getTuple(checkpointConfig(config));
    const open = saved ? openQuestions(saved, getTaskId(config)) : [];
    if (!open.includes(id)) return undefined;
    if (open.length === 1 && !(await this.#saved.get(BARE))) return raw;
    await this.#saved.set(BARE, true);
    const fix = `Resume with { [id]: answer }, where the id is ${quoted(open, "or")}.`;
    throw new BatonError("invalid_answer", `This step has asked about more than one call. ${fix}`);
  }

  async #fixTimes({ part, due }: WaitRequest): Promise<Times | undefined> {
    if (!due) return undefined;
    while (await this.#saved.get(`restart ${this.#restarts}`)) this.#restarts += 1;
    const name = `times ${this.#restarts} ${part}`;
    let times = await this.#saved.get<Times>(name);
    if (!times) {
      const askedAt = Date.now();
      times = { askedAt, dueAt: due(askedAt) };
      await this.#saved.set(name, times);
    }
    return times;
  }

  /** Opens the wait or, if the engine holds its answer, has the engine keep that. */
  #interrupt(request: WaitRequest, times: Times | undefined, id: string, rules = this.#rules): void {
    const { kind, step, question, shown, role, event, needed, acceptedBy } = request;
    const schema = buildAnswerSchema(rules.fields, request);
    const value = {
      ...{ kind, step, question, shown: seal(toJson(shown)), schema },
      ...(role !== undefined && { role }),
      ...(event && { event }),
      ...(needed && { needed, acceptedBy }),
      ...(times && { askedAt: toIso(times.askedAt), dueAt: toIso(times.dueAt) }),
    };
    if (id) return void this.#open.set(id, { id, value, response_schema: schema });
    try {
      insideNode(this.#config, () => interrupt(value, { responseSchema: schema }));
    } catch (error) {
      if (!isGraphInterrupt(error)) throw error;
      for (const each of error.interrupts) this.#open.set(each.id, each);
    }
  }
}
