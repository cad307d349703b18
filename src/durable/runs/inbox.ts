// The questions that wait for people, and who may see each.
import { z } from "zod";
import { invalidInput } from "../../core/errors.js";
import { ANY, COUNT, type Rules, TEXT } from "../../core/options.js";
import { findPlace, type InboxPart, type InboxPlace, loadInbox } from "../storage/waits/inbox.js";
import type { RunRepository } from "./repository.js";
import { type Question, toQuestion } from "./run.js";

/** The role that sees and does everything in its tenant. */
export const OPERATOR = "operator";
const EVERYONE = "*";

export interface InboxOptions {
  /** Only what a user with these roles sees. Without it, every question. */
  roles?: readonly string[] | undefined;
  /** Leaves out what this person may not answer, or has accepted already. */
  name?: string | undefined;
  /** 50 by default. */
  limit?: number | undefined;
  cursor?: string | undefined;
}

export const INBOX_OPTIONS: Rules<InboxOptions> = {
  roles: z.array(z.string()).describe("a list of roles' names"),
  name: TEXT,
  limit: COUNT,
  cursor: ANY,
};

export type InboxQuestion = Question & { runId: string; workflow: string };

export interface Inbox {
  questions: InboxQuestion[];
  /** Absent on the last page. */
  cursor?: string;
}

export function maySee(roles: readonly string[], { role }: { role?: string | undefined }): boolean {
  return roles.includes(OPERATOR) || role === EVERYONE || (role !== undefined && roles.includes(role));
}

function parseCursor(cursor: string | undefined): InboxPlace {
  if (!cursor) return { askedAt: Number.MIN_SAFE_INTEGER, position: 0 };
  const [, askedAt, position] = /^q(-?[\da-z]{1,10})\.([\da-z]{1,10})$/.exec(cursor) ?? [];
  if (!askedAt || !position) throw invalidInput("The cursor is not one that inbox() gave.");
  return { askedAt: Number.parseInt(askedAt, 36), position: Number.parseInt(position, 36) };
}

const formatCursor = ({ askedAt, position }: InboxPlace): string => `q${askedAt.toString(36)}.${position.toString(36)}`;

/** The cursor that gives what comes after one question. */
export async function findCursor(records: RunRepository, runId: string, id: string): Promise<string | undefined> {
  const place = await findPlace(records.connection.store.driver, (await records.load(runId)).thread, id);
  return place && formatCursor(place);
}

export async function listInbox(
  { connection: { store }, tenant }: RunRepository,
  { roles = [OPERATOR], name, limit = 50, cursor }: InboxOptions = {},
  part: InboxPart = {},
): Promise<Inbox> {
  // A question with no role is stored with an empty one, which nobody can hold.
  const held = roles.includes(OPERATOR) ? undefined : [...new Set([EVERYONE, ...roles])].filter(Boolean);
  const filter = { ...part, tenant, name, roles: held, after: parseCursor(cursor), now: store.now(), limit: limit + 1 };
  const rows = await loadInbox(store.driver, filter);
  const questions = rows.slice(0, limit).map(({ wait, runId, workflow }) => ({ ...toQuestion(wait), runId, workflow }));
  const last = rows.length > limit ? rows[limit - 1] : undefined;
  return last ? { questions, cursor: formatCursor(last) } : { questions };
}
