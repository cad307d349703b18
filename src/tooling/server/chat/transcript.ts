// What a chat's user may see of its run: what was said, and their own approvals.

import type { Message } from "../../../core/conversation/messages.js";
import { MESSAGE } from "../../../core/conversation/turns.js";
import { findDefinition, findStep, listDefinitions, type WorkflowDefinition } from "../../../core/flow/definition.js";
import { findCallPrefix } from "../../../core/flow/paths.js";
import { listUserSteps } from "../../../core/flow/user-steps.js";
import type { Values } from "../../../core/values/copy.js";
import { toJson } from "../../../core/values/json.js";
import { describeWaiting, OWNER } from "../../../core/waits/wait.js";
import type { AuditEntry } from "../../../durable/audit/entries.js";
import { createQuestionRedactor } from "../../../durable/audit/redact.js";
import { isUnderWay, listSaid, type Snapshot } from "../../../durable/runs/follow.js";
import type { Question } from "../../../durable/runs/run.js";
import { createQuestionMask } from "../questions.js";
import type { Call } from "../route.js";

export interface Approval {
  id: string;
  tool: string;
  args: unknown;
  /** Absent while it is open. */
  approved?: boolean;
}

export type Block = Approval | { id: string; text: string; isWhole: boolean };

/** One step's part in a reply. Its approvals come before its `last` message. */
interface Speech {
  texts: string[];
  last?: string | undefined;
  isWhole?: boolean;
  approvals: Approval[];
}

/** A message of the user's, and the reply to it. What an agent says first has no `text`. */
export interface Exchange {
  id: string;
  text?: string;
  steps: Map<string, Speech>;
}

export const nameReply = ({ id }: Pick<Exchange, "id">): string => `${id}-reply`;

const listFields = (definition: WorkflowDefinition): string[] =>
  listUserSteps(definition).flatMap(([, { conversation }]) => conversation?.field ?? []);

/** Whether a reply could quote a sensitive value, which can be masked only in a whole message. */
export function mayQuoteSecrets(definition: WorkflowDefinition): boolean {
  const own = listFields(definition);
  return listDefinitions(definition).some(({ sensitive }) => [...sensitive.keys()].some((name) => !own.includes(name)));
}

export class ChatTranscript {
  readonly exchanges: Exchange[] = [{ id: "opening", steps: new Map() }];
  readonly #call: Call;
  readonly #definition: WorkflowDefinition;
  /** The conversations that the user takes part in. Agents may have others among themselves. */
  readonly #fields: string[];
  readonly #hasSecrets: boolean;
  /** By step: what it will have said once a reviewer accepts it. */
  readonly #drafts = new Map<string, Values>();
  /** The user's steps whose message has been added from its answer. */
  readonly #answered = new Set<string>();
  #snapshot!: Snapshot;
  #maskText = (text: string): string => text;
  #maskArgs = (question: Pick<Question, "step" | "shown">): unknown => question.shown.args;

  constructor(call: Call, definition: WorkflowDefinition) {
    this.#call = call;
    this.#definition = definition;
    this.#fields = listFields(definition);
    this.#hasSecrets = mayQuoteSecrets(definition);
  }

  async add(snapshot: Snapshot): Promise<void> {
    if (this.#hasSecrets && (snapshot.entries.length > 0 || !this.#snapshot)) await this.#learnSecrets(snapshot);
    this.#snapshot = snapshot;
    for (const entry of snapshot.entries) this.#addEntry(entry);
  }

  async #learnSecrets({ record }: Snapshot): Promise<void> {
    const audit = await this.#call.records.audit(record.id);
    const [redact, mask] = [createQuestionRedactor(audit), createQuestionMask(this.#call, audit)];
    const allowed = listUserSteps(this.#definition).flatMap(([name, { options }]) =>
      (options.allowSensitive ?? []).map((field) => findCallPrefix(name) + field),
    );
    const toQuestion = (parts: Partial<Question>): Question => ({ step: "", question: "", ...parts }) as Question;
    this.#maskText = (text) => String(redact(toQuestion({ kind: "human", shown: { "": text } }), allowed).shown[""]);
    this.#maskArgs = (asked) => mask(record.workflow, toQuestion({ ...asked, kind: "tool" })).shown.args;
  }

  #addEntry(entry: AuditEntry): void {
    if (entry.kind === "start") {
      const { field, messageId } = this.#snapshot.record.state.chat?.opening ?? {};
      const given = [...new Set([...this.#fields, field ?? ""])].flatMap(
        (name) => entry.input[name] ?? [],
      ) as Message[];
      const first = (entry.input[field ?? ""] as Message[] | undefined)?.at(-1);
      for (const [at, message] of given.entries())
        this.#addMessages(`input-${at}`, [message], message === first ? messageId : undefined);
    } else if (entry.kind === "step") {
      if (entry.status === "needs_review") this.#drafts.set(entry.step, entry.output);
      else if (!this.#answered.delete(entry.step)) this.#addOutput(entry.step, entry.output);
    } else if (entry.kind === "answer" && entry.messageId !== undefined) {
      this.#answered.add(entry.step);
      this.exchanges.push({ id: entry.messageId, text: String(entry.output[MESSAGE] ?? ""), steps: new Map() });
    } else if (entry.kind === "answer" && entry.questionKind === "review" && entry.action !== "reject") {
      const isAgent = findStep(this.#definition, entry.step)?.kind === "agent";
      this.#addOutput(entry.step, { ...this.#drafts.get(entry.step), ...entry.output }, isAgent);
    } else if ((entry.kind === "answer" || entry.kind === "deadline") && entry.questionKind === "tool" && entry.role) {
      if (entry.kind === "answer" && entry.pending) return;
      const approved = entry.kind === "answer" && entry.action !== "reject";
      const approval = this.#toApproval({ id: entry.questionId, step: entry.step, shown: entry.input ?? {} });
      this.#getSpeech(entry.step).approvals.push({ ...approval, approved });
    }
  }

  #isHeard(step: string, field: string | undefined): boolean {
    const { fields } = findDefinition(this.#definition, step) ?? this.#definition;
    return field !== undefined && this.#fields.includes(field) && fields[field]?.layer === "conversation";
  }

  #addOutput(step: string, output: Values, isReply = false): void {
    const said = Object.keys(output).flatMap((field) =>
      this.#isHeard(step, field) ? (output[field] as Message[]) : [],
    );
    // A reviewer's edit is parsed as any text is, as the user's.
    this.#addMessages(step, isReply ? said.map((m) => (m.role === "user" ? { ...m, role: "assistant" } : m)) : said);
  }

  #addMessages(step: string, messages: Message[], id?: string): void {
    for (const [at, message] of messages.entries()) {
      if (message.role === "user")
        this.exchanges.push({ id: id ?? `${step}#${at}`, text: message.content, steps: new Map() });
      for (const text of listSaid([message]).map(this.#maskText)) {
        const speech = Object.assign(this.#getSpeech(step), { isWhole: true });
        if (speech.last !== undefined) speech.texts.push(speech.last);
        if (message.toolCalls) speech.texts.push(text);
        speech.last = message.toolCalls ? undefined : text;
      }
    }
  }

  #getSpeech(step: string, { steps }: Pick<Exchange, "steps"> = this.exchanges.at(-1) as Exchange): Speech {
    if (!steps.has(step)) steps.set(step, { texts: [], approvals: [] });
    return steps.get(step) as Speech;
  }

  #toApproval({ id, step, shown }: Pick<Question, "id" | "step" | "shown">): Approval {
    return { id, tool: String(shown.tool), args: toJson(this.#maskArgs({ step, shown })) };
  }

  /** The reply so far. The newest also has its text in flight, and its open approvals. */
  listBlocks(exchange: Exchange): Block[] {
    const steps = new Map(
      [...exchange.steps].map(([step, each]) => [step, { ...each, approvals: [...each.approvals] }]),
    );
    const { partials, waits } = this.#snapshot;
    if (exchange === this.exchanges.at(-1)) {
      for (const [step, texts] of partials) {
        if (!this.#isHeard(step, findStep(this.#definition, step)?.conversation?.field)) continue;
        const last = this.#hasSecrets ? undefined : texts.at(-1);
        Object.assign(this.#getSpeech(step, { steps }), { texts: texts.slice(0, -1).map(this.#maskText), last });
      }
      for (const wait of waits)
        if (wait.kind === "tool" && wait.role === OWNER)
          this.#getSpeech(wait.step, { steps }).approvals.push(this.#toApproval(wait));
    }
    return [...steps].flatMap(([step, { texts, last = "", approvals, isWhole = false }]) => {
      const said = [...texts, last].map((text, at) => ({ id: `${step}#${at}`, text: text.trimStart(), isWhole }));
      return [...said.slice(0, -1), ...approvals, ...said.slice(-1)].filter((block) => "tool" in block || block.text);
    });
  }

  /** The `data-waiting` part, if the run is at rest and waits for anyone but its user. */
  findWaiting(): Values | undefined {
    const { record, waits } = this.#snapshot;
    const others = waits.filter(({ kind, role }) => kind !== "tool" || role !== OWNER).map(({ kind }) => ({ kind }));
    if (isUnderWay(record) || others.length === 0 || waits.some(({ turn }) => turn)) return undefined;
    return { type: "data-waiting", id: "waiting", data: { for: describeWaiting(others) } };
  }

  /** As the AI SDK's UI messages, with those that still wait their turn at the end. */
  listMessages(): Values[] {
    const toUser = ({ id, text }: { id: string; text?: string }): Values[] =>
      text ? [{ id, role: "user", parts: [{ type: "text", text }] }] : [];
    const messages = this.exchanges.flatMap((exchange) => {
      const waiting = exchange === this.exchanges.at(-1) && this.findWaiting();
      const parts = [...this.listBlocks(exchange).map(toPart), ...(waiting ? [waiting] : [])];
      return [
        ...toUser(exchange),
        ...(parts.length > 0 ? [{ id: nameReply(exchange), role: "assistant", parts }] : []),
      ];
    });
    return [...messages, ...this.#snapshot.queued.flatMap(toUser)];
  }
}

/** A call's result is the model's to tell. */
export const APPROVED = { approved: true };

function toPart(block: Block): Values {
  if ("text" in block) return { type: "text", text: block.text, state: "done" };
  const { id, tool, args, approved } = block;
  const state = approved === undefined ? "approval-requested" : approved ? "output-available" : "output-denied";
  const call = { type: `tool-${tool}`, toolCallId: id, input: args, providerExecuted: true };
  return { ...call, state, approval: { id, approved }, ...(approved && { output: APPROVED }) };
}
