// How each kind of audit entry is masked, and how it is put into words. Whatever shows an entry takes both from here.

import { describeSilence } from "../../core/kinds.js";
import type { Decision } from "../../core/state/notes.js";
import type { LeftOut, TokenUse } from "../../core/steps/recorder.js";
import { counted, formatDollars, formatDuration, formatTime, shorten } from "../../core/text/wording.js";
import type { Values } from "../../core/values/copy.js";
import { toShownJson } from "../../core/values/json.js";
import type { AuditEntry, Entry, EntryOf } from "./entries.js";

/** What one part of a record holds, which decides how it is masked. A part that is not listed counts as `"text"`. */
export type Holds =
  /** Only what Baton makes, or takes from the workflow's code. It is shown as it is. */
  | "structure"
  /** Anything. Each copy of a sensitive value in it is masked. */
  | "text"
  /** An unsalted hash of values, against which a guess could be tried. It is masked whole. */
  | "digest"
  /** Values by the names of their fields or, in a record about a tool, a part of its call. */
  | "values"
  /** What a wait shows, which depends on its kind. */
  | "shown"
  | "claims"
  | "notes"
  | "reply"
  | "result";

export type Parts<T> = Record<keyof T, Holds>;

export const structure = <Key extends string>(...keys: Key[]): Record<Key, Holds> =>
  Object.fromEntries(keys.map((key) => [key, "structure"])) as Record<Key, Holds>;

type Fact = string | false | undefined;

/** An entry among the things that happened in a step. */
export interface Card {
  title: string;
  /** Draws the title as a badge. */
  status?: "failed" | "undone";
  tool?: string | undefined;
  facts: Fact[];
  values?: Values;
  words?: string;
}

interface EntryTraits<Kind extends Entry["kind"]> {
  parts: Parts<Omit<Extract<Entry, { kind: Kind }>, "kind">>;
  /** Follows its kind and its step on one line. */
  describe(entry: EntryOf<Kind>): string;
  /** What it tells of why a value is what it is. */
  explain?(entry: EntryOf<Kind>): Fact[];
  /** Without this, the card is its kind and its line. */
  card?(entry: EntryOf<Kind>): Card;
}

const LONGEST_VALUE = 80;
const VERBS = { accept: "accepted", edit: "edited", reject: "rejected" } as const;

export const formatValue = (value: unknown): string => shorten(JSON.stringify(toShownJson(value)) ?? "", LONGEST_VALUE);
export const describeAction = ({ action }: EntryOf<"answer">): string => (action ? VERBS[action] : "answered");
export const joinFacts = (facts: Fact[], between = " · "): string => facts.filter(Boolean).join(between);
const explained = (text: string, because: string | undefined): string => (because ? `${text}: ${because}` : text);
const describeAttempts = (attempts: number): Fact => attempts > 1 && counted(attempts, "attempt");

export function describeTokens(
  { input, output, cached, cost }: TokenUse,
  format = (count: number): string => count.toLocaleString("en-US"),
): string {
  const price = cost !== undefined && formatDollars(cost);
  return joinFacts(
    [`${format(input)} tokens in${cached ? ` (${format(cached)} cached)` : ""}`, `${format(output)} out`, price],
    ", ",
  );
}

function describeLeftOut({ leftOut }: { leftOut?: LeftOut }): Fact[] {
  const { messages = 0, results = 0, shortened = [] } = leftOut ?? {};
  return [
    messages > 0 && `${counted(messages, "message")} left out`,
    results > 0 && `${counted(results, "result")} sent by reference`,
    shortened.length > 0 && `${counted(shortened.length, "result")} shortened`,
  ];
}

function explainDecisions({ decisions = [] }: { decisions?: Decision[] }): string[] {
  return decisions.flatMap(({ settled, because, rejected = [] }) => [
    explained(`decided ${settled}`, because),
    ...rejected.map((each) => explained(`rejected ${each.option}`, each.because)),
  ]);
}

const VALUES = { input: "values", output: "values" } as const;
const NOTES = { decisions: "notes", openIssues: "notes" } as const;
const TIMING = structure("startedAt", "durationMs");
const EFFECT = { ...structure("idempotencyKey", "order"), item: "digest" } as const;
const WAIT = { ...structure("step", "questionId", "questionKind", "role"), question: "text", input: "shown" } as const;
const OUTCOME = {
  messageId: "text",
  ...structure("action", "pending", "reused", "reusedFrom"),
  acceptedBy: "text",
  by: "text",
  reason: "text",
  output: "values",
} as const;

const ENTRY_KINDS: { [Kind in Entry["kind"]]: EntryTraits<Kind> } = {
  start: {
    parts: { ...structure("workflow", "shape", "rerunOf"), input: "values", given: "values" },
    describe: ({ workflow, rerunOf }) => workflow + (rerunOf ? `, a rerun of ${rerunOf}` : ""),
  },
  deploy: { parts: structure("shape"), describe: () => "" },
  step: {
    parts: {
      ...structure("step", "status", "resolves", "confidence", "executor", "attempts", "tokens", "checkpointId"),
      ...structure("version", "source", "reused", "reusedFrom", "loaded", "unused"),
      ...{ ...VALUES, ...NOTES, ...TIMING, ...EFFECT, refs: "values", reason: "text", by: "text", delegated: "notes" },
    },
    describe: ({ reused, executor, durationMs, attempts, status }) => {
      const how = reused ? ["reused"] : [executor, formatDuration(durationMs)];
      return `(${joinFacts([...how, describeAttempts(attempts), status !== "completed" && status], ", ")})`;
    },
    explain: (entry) => [
      entry.reused && "reused from an earlier run",
      entry.executor === "event" && entry.by && `sent by ${entry.by}`,
      entry.status === "failed" && explained("failed, and the run went on", entry.reason),
      ...explainDecisions(entry),
    ],
  },
  model: {
    parts: { ...structure("step", "attempt", "model", "tokens", "leftOut", "durationMs"), output: "reply" },
    describe: (entry) =>
      `(${joinFacts([entry.model ?? "model", describeTokens(entry.tokens, String), ...describeLeftOut(entry)], ", ")})`,
    card: ({ model, attempt, tokens, durationMs, output, leftOut }) => ({
      title: "Model reply",
      facts: [
        model,
        `attempt ${attempt}`,
        describeTokens(tokens),
        ...describeLeftOut({ leftOut }),
        formatDuration(durationMs),
      ],
      values: Object.fromEntries(Object.entries(output).filter(([, part]) => part !== "")),
    }),
  },
  tool: {
    parts: {
      ...structure("step", "attempt", "tool", "callKey", "stepKey", "order", "readOnly", "undoable", "interrupted"),
      ...{
        ...structure("tokens", "durationMs", "delegatedTo"),
        item: "digest",
        approvedBy: "text",
        approvers: "text",
        input: "values",
        output: "result",
      },
    },
    describe: ({ tool }) => `called ${tool}`,
    explain: ({ interrupted, tool, output }) => [!interrupted && `called ${tool}, which gave ${formatValue(output)}`],
    card: ({ tool, approvedBy, approvers, interrupted, tokens, durationMs, input, output }) => ({
      title: "Tool",
      tool,
      facts: [
        approvedBy !== undefined && `approved by ${approvers?.join(", ") ?? approvedBy}`,
        interrupted && "cut short",
        describeTokens(tokens),
        formatDuration(durationMs),
      ],
      values: { arguments: input, ...output },
    }),
  },
  merge: {
    parts: { ...structure("step", "field", "strategy"), ...NOTES, claims: "claims", output: "values" },
    describe: ({ claims, field, strategy }) => `merged ${counted(claims.length, "claim")} to ${field} by ${strategy}`,
    explain: explainDecisions,
  },
  route: {
    parts: { ...structure("step", "choice", "items"), ...VALUES, item: "digest" },
    describe: ({ choice }) => `took ${choice}`,
  },
  call: {
    parts: { ...structure("step", "workflow", "stepKey"), input: "values", defaulted: "text" },
    describe: ({ workflow }) => `calls ${workflow}`,
  },
  answer: {
    parts: { ...WAIT, ...OUTCOME },
    describe: ({ by, action, reason, reused }) =>
      joinFacts([explained(`by ${by}`, action), reason && `(${reason})`, reused && "(reused)"], " "),
    explain: (entry) => {
      const { by, questionKind, input, output, reason } = entry;
      const call = questionKind === "tool" && `the call of ${input.tool} with ${formatValue(input.args)}`;
      const given = Object.keys(output).length > 0 && formatValue(output);
      return [explained(joinFacts([by, describeAction(entry), call || (!given && "it"), given], " "), reason)];
    },
  },
  deadline: {
    parts: { ...WAIT, dueAt: "structure" },
    describe: ({ dueAt }) => `passed at ${formatTime(dueAt)}`,
    explain: () => ["its deadline passed"],
    card: ({ questionKind, dueAt }) => ({
      title: `${describeSilence(questionKind).replace(/^./, (first) => first.toUpperCase())} before the deadline`,
      facts: [formatTime(dueAt)],
    }),
  },
  event: {
    parts: { ...OUTCOME, name: "text", subject: "text", key: "text" },
    describe: ({ name, subject, by, reused }) =>
      `${name}${subject === undefined ? "" : ` about ${subject}`}, sent by ${by}${reused ? " (reused)" : ""}`,
  },
  withdrawal: {
    parts: structure("step", "questionId", "questionStep", "choice", "winner"),
    describe: ({ questionStep, winner }) => `of the question ${questionStep}, since ${winner} came first`,
  },
  error: {
    parts: {
      ...structure("step", "code", "attempt", "executor", "restarted", "field"),
      ...{ ...NOTES, ...TIMING, ...EFFECT, message: "text", input: "values", refs: "values", claims: "claims" },
    },
    describe: ({ code, message }) => `${code}: ${message}`,
    card: ({ code, attempt, message }) => ({
      title: code,
      status: "failed",
      facts: [!!attempt && `attempt ${attempt}`],
      words: message,
    }),
  },
  rollback: { parts: {}, describe: () => "" },
  undo: {
    parts: { ...structure("step", "tool", "undoes", "idempotencyKey", "attempts"), ...VALUES, ...TIMING },
    describe: ({ durationMs, undoes }) => `(${formatDuration(durationMs)}), of the work under the key ${undoes}`,
    card: ({ tool, at, attempts, durationMs }) => ({
      title: "undone",
      status: "undone",
      tool,
      facts: [formatTime(at), describeAttempts(attempts), formatDuration(durationMs)],
    }),
  },
  end: { parts: { status: "structure", output: "values", openIssues: "notes" }, describe: ({ status }) => status },
};

/** An older format may have written a kind that is not in the table. */
const findTraits = ({ kind }: AuditEntry): Partial<EntryTraits<Entry["kind"]>> => (ENTRY_KINDS[kind] ?? {}) as never;

const EVERY_ENTRY = { ...structure("kind", "seq", "at", "hash", "step"), ...VALUES };

export const listEntryParts = (entry: AuditEntry): Record<string, Holds> => ({
  ...EVERY_ENTRY,
  ...findTraits(entry).parts,
});

export const describeEntry = (entry: AuditEntry): string => findTraits(entry).describe?.(entry) ?? "";

export const explainEntry = (entry: AuditEntry): string[] =>
  (findTraits(entry).explain?.(entry) ?? []).flatMap((fact) => fact || []);

export const toCard = (entry: AuditEntry): Card =>
  findTraits(entry).card?.(entry) ?? { title: entry.kind, facts: [], words: describeEntry(entry) };
