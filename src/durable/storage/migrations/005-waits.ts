// Questions, approvals, events and timers become rows of one table, and a step can save its progress.
// Earlier formats kept a run's open questions and accepted answers in its state.

import { createRanker } from "../../../core/flow/paths.js";
import type { WorkflowSpec } from "../../../core/flow/spec.js";
import { decode, encode } from "../../../core/values/codec.js";
import type { Values } from "../../../core/values/copy.js";
import type { Outcome, Wait } from "../../../core/waits/wait.js";
import { escapeName, insert, query, type Work } from "../driver.js";
import { loadParts, type Parts, saveParts } from "../parts.js";
import { COLUMN_TYPES, type Engine, type Migration, runScript } from "./migration.js";

function defineTables(engine: Engine): string {
  const { text, risingKey, uniqueKey } = COLUMN_TYPES[engine];
  const questions = "state = 'open' AND kind NOT IN ('sleep', 'event')";
  return `
    CREATE TABLE baton_waits (
      position ${uniqueKey}, thread BIGINT NOT NULL, tenant ${text} NOT NULL, workflow ${text} NOT NULL,
      step ${text} NOT NULL, part ${text} NOT NULL, id ${text} NOT NULL, kind ${text} NOT NULL, role ${text} NOT NULL,
      topic ${text}, state ${text} NOT NULL, asked_at BIGINT NOT NULL, due_at BIGINT, seq BIGINT NOT NULL,
      body ${text} NOT NULL, outcome ${text},
      UNIQUE (thread, step, part)
    );
    CREATE INDEX baton_waits_by_id ON baton_waits (thread, id);
    CREATE INDEX baton_waits_by_state ON baton_waits (thread, state, due_at);
    CREATE INDEX baton_waits_by_topic ON baton_waits (thread, topic) WHERE topic IS NOT NULL;
    CREATE INDEX baton_waits_due ON baton_waits (workflow, due_at, tenant) WHERE state = 'open' AND due_at IS NOT NULL;
    CREATE INDEX baton_waits_inbox ON baton_waits (tenant, asked_at, position) WHERE ${questions};
    CREATE INDEX baton_waits_by_role ON baton_waits (tenant, role, asked_at, position) WHERE ${questions};
    CREATE TABLE baton_events (
      position ${risingKey}, thread BIGINT NOT NULL, key ${text} NOT NULL, topic ${text} NOT NULL, sent_at BIGINT NOT NULL,
      taken INTEGER NOT NULL, audited INTEGER NOT NULL, body ${text} NOT NULL,
      UNIQUE (thread, key)
    );
    CREATE INDEX baton_events_kept ON baton_events (thread, taken);
    CREATE INDEX baton_events_unaudited ON baton_events (thread, audited);
    CREATE TABLE baton_progress (
      position ${risingKey}, thread BIGINT NOT NULL, step ${text} NOT NULL, body ${text} NOT NULL
    );
    CREATE INDEX baton_progress_by_step ON baton_progress (thread, step);`;
}

const IN_LIST = {
  sqlite: "IN (SELECT value FROM json_each(?))",
  postgres: "= ANY(ARRAY(SELECT json_array_elements_text(?::json)))",
};

interface OldRun {
  thread: number;
  tenant: string;
  workflow: string;
  updatedAt: string;
  state: string;
}

type OldQuestion = Omit<Wait, "part" | "askedAt" | "rank">;
type OldAnswer = Outcome &
  Pick<Wait, "step" | "question"> & { questionId: string; questionKind: Wait["kind"]; input: Values };

function* loadDecoded<T>(engine: Engine, thread: number, texts: string[]): Work<T[]> {
  const parts = yield* loadParts({ dialect: { inList: IN_LIST[engine] } }, thread, texts);
  return texts.map((text) => decode(text, { parts }) as T);
}

/** The answers come from the audit, since the state lacks a join's first while the join asks its second. */
function* loadOldAudit(engine: Engine, thread: number): Work<{ spec: WorkflowSpec; answers: OldAnswer[] }> {
  const rows = yield* query<{ body: string; data: string }>(
    "SELECT body, data FROM baton_audit WHERE thread = ? ORDER BY seq",
    thread,
  );
  const bodies = yield* loadDecoded<Values>(
    engine,
    thread,
    rows.map(({ body }) => body),
  );
  const answered = bodies.flatMap((body, at) =>
    body.kind === "answer" ? [{ body, data: rows[at]?.data as string }] : [],
  );
  const values = yield* loadDecoded<Values>(
    engine,
    thread,
    answered.map(({ data }) => data),
  );
  return {
    spec: JSON.parse(bodies.findLast(({ shape: spec }) => spec)?.shape as string),
    answers: answered.map(({ body }, at) => ({ ...body, ...values[at] }) as unknown as OldAnswer),
  };
}

function* moveQuestions(engine: Engine, { thread, tenant, workflow, updatedAt, state }: OldRun): Work<void> {
  const [old] = yield* loadDecoded<{ questions: OldQuestion[]; answers: { id: string }[] }>(engine, thread, [state]);
  const { questions = [], answers: pending = [], ...rest } = old ?? {};
  const audit = yield* loadOldAudit(engine, thread);
  const rank = createRanker(audit.spec);
  const parts: Parts = new Map();
  const toRow = ({ id, ...question }: OldQuestion, outcome?: Outcome): (string | number | null)[] => {
    const { kind, step, shown } = question;
    const part = kind === "conflict" ? String(shown.field) : "";
    const body = encode({ ...question, part, rank: rank(step) }, { parts });
    const held = outcome ? ["taken", encode(outcome, { parts })] : ["open", null];
    return [
      thread,
      tenant,
      workflow,
      escapeName(step),
      escapeName(part),
      id,
      kind,
      "",
      Date.parse(updatedAt),
      0,
      body,
      ...held,
    ];
  };
  const pendingIds = new Set(pending.map(({ id }) => id));
  const answered = audit.answers
    .filter(({ questionId, questionKind }) => pendingIds.has(questionId) || questionKind === "conflict")
    .map(({ questionId: id, questionKind: kind, step, question, input: shown, by, action, reason, output }) =>
      toRow({ id, kind, step, question, shown, writes: [], schema: {} }, { by, action, reason, output }),
    );
  const columns = "thread, tenant, workflow, step, part, id, kind, role, asked_at, seq, body, state, outcome".split(
    ", ",
  );
  yield* insert(
    "baton_waits",
    columns,
    [...questions.map((question) => toRow(question)), ...answered],
    "ON CONFLICT DO NOTHING",
  );
  yield* query("UPDATE baton_runs SET state = ? WHERE thread = ?", encode(rest, { parts }), thread);
  yield* saveParts(thread, parts);
}

export const waits: Migration = {
  threadTables: ["baton_waits", "baton_events", "baton_progress"],
  *run(engine) {
    yield* runScript(defineTables(engine));
    for (let after = 0; ; ) {
      const runs = yield* query<OldRun>(
        `SELECT thread, tenant, workflow, updated_at AS "updatedAt", state FROM baton_runs
         WHERE thread > ? AND status NOT IN ('completed', 'cancelled') ORDER BY thread LIMIT 500`,
        after,
      );
      if (runs.length === 0) return;
      for (const run of runs) yield* moveQuestions(engine, run);
      after = runs.at(-1)?.thread as number;
    }
  },
};
