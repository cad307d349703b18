// Gives stored notices to a worker's `notify`. It takes no run's lock and none of the worker's slots.

import { setTimeout as sleep } from "node:timers/promises";
import { quoted } from "../../core/text/wording.js";
import { type AuditEntry, loadAudit } from "../audit/entries.js";
import { createEntryRedactor, createQuestionRedactor, hasSecrets } from "../audit/redact.js";
import { type Question, type Run, type RunState, toQuestion } from "../runs/run.js";
import {
  type ClaimedNotice,
  claimNotice,
  finishNotice,
  listDueTopics,
  loadFailure,
  postponeNotice,
  type Topic,
} from "../storage/notice-rows.js";
import { pollRuns } from "../storage/runs/run-recovery.js";
import type { RunStore } from "../storage/runs/run-store.js";
import { findWait } from "../storage/waits/inbox.js";
import type { ErrorReporter } from "./failures.js";

/** A question that has opened, or a run that has failed, with sensitive values masked. */
export type Notice = {
  /** The same on every try. */
  id: string;
  tenant: string;
  runId: string;
  workflow: string;
} & (
  | { type: "question"; question: Question; error?: undefined }
  | { type: "failed"; error: Failure; question?: undefined }
);

type Failure = NonNullable<Run["error"]>;

const POLL_MS = 400;
/** A claim is renewed while its call lasts, so this is how long a killed worker's notice waits. */
const CLAIM_MS = 6000;
const RENEW_MS = 1500;
const LONGEST_CALL_MS = 60_000;
const FIRST_DELAY_MS = 1000;
const LONGEST_DELAY_MS = 300_000;
/** For each topic. Calls that hang fill only their own tenant's. */
const MOST_CALLS = 8;

interface Notifier {
  store: RunStore<RunState>;
  notify(notice: Notice): unknown;
  drain: AbortSignal;
  errors: ErrorReporter;
}

/** For a run whose audit ended at `seq`. */
interface Mask {
  thread: number;
  seq: number;
  question(question: Question): Question;
  error(error: Failure): Failure;
}

/** A notice leaves the system, so even what its question's step allows is masked. */
async function loadMask({ driver }: Notifier["store"], thread: number, seq: number): Promise<Mask> {
  const outline = await loadAudit(driver, thread, false);
  if (!hasSecrets(outline)) return { thread, seq, question: (same) => same, error: (same) => same };
  const audit = await loadAudit(driver, thread, true);
  const redactQuestion = createQuestionRedactor(audit);
  return {
    ...{ thread, seq, question: (question) => redactQuestion(question, []) },
    error(error) {
      const { message } = createEntryRedactor(audit)({ kind: "error", ...error } as AuditEntry) as Failure;
      return { ...error, message };
    },
  };
}

/** Gives one topic's notices, one after another, until none is due. */
class Lane {
  readonly #notifier: Notifier;
  readonly #topic: Topic;
  /** The items of one run may ask a thousand questions. */
  #mask: Mask | undefined;

  constructor(notifier: Notifier, topic: Topic) {
    this.#notifier = notifier;
    this.#topic = topic;
  }

  async run(): Promise<void> {
    const { store, drain, errors } = this.#notifier;
    const { tenant, workflow } = this.#topic;
    while (!drain.aborted) {
      const claimed = await claimNotice(store.driver, this.#topic, store.now(), CLAIM_MS);
      if (!claimed) return;
      try {
        await this.#holdClaim(claimed, this.#give(claimed));
        await finishNotice(store.driver, claimed);
      } catch (error) {
        const what = `A notice of "${workflow}", for the tenant ${quoted([tenant])}, was not given and will be tried again`;
        if (!drain.aborted) errors.report(what, error, JSON.stringify(["notify", tenant]));
        const delayMs = Math.min(FIRST_DELAY_MS * 2 ** (claimed.tries - 1), LONGEST_DELAY_MS);
        await postponeNotice(store.driver, claimed, delayMs);
      }
      // SQLite answers without yielding, which would hold up this process's runs.
      await new Promise(setImmediate);
    }
  }

  /** A call that hangs is given up in the end, and soon if the worker is stopping. */
  async #holdClaim(claimed: ClaimedNotice, call: Promise<void>): Promise<void> {
    const { store, drain, errors } = this.#notifier;
    const ended = new AbortController();
    const returned = call.then(() => true).finally(() => ended.abort());
    for (let waitedMs = 0; waitedMs < LONGEST_CALL_MS; waitedMs += RENEW_MS) {
      const isStopping = drain.aborted;
      if (await Promise.race([returned, sleep(RENEW_MS, false, { signal: ended.signal }).catch(() => returned)]))
        return;
      if (isStopping) break;
      await postponeNotice(store.driver, claimed, CLAIM_MS).catch((error) => errors.reportDatabase(error));
    }
    throw new Error(`notify did not return within ${LONGEST_CALL_MS / 1000} s.`);
  }

  async #give(claimed: ClaimedNotice): Promise<void> {
    const { store, notify } = this.#notifier;
    const { tenant, workflow } = this.#topic;
    const { type, id, runId, thread } = claimed;
    const seq = (await pollRuns(store.driver, [thread])).get(thread)?.seq;
    if (seq === undefined) return;
    if (this.#mask?.thread !== thread || this.#mask.seq !== seq) this.#mask = await loadMask(store, thread, seq);
    const about = { id, tenant, runId, workflow };
    if (type === "failed") {
      const error = (await store.driver.read(() => loadFailure(claimed))) as Failure | undefined;
      if (error) await notify({ ...about, type, error: this.#mask.error(error) });
    } else {
      const wait = await findWait(store.driver, thread, id);
      if (wait?.open) await notify({ ...about, type, question: this.#mask.question(toQuestion(wait)) });
    }
  }
}

/** Each poll adds a lane to every topic that has a notice due, so one slow call keeps no other waiting. */
export async function watchNotices(notifier: Notifier, workflows: string[]): Promise<void> {
  const { store, drain, errors } = notifier;
  const reportDatabase = (error: unknown): void => errors.reportDatabase(error);
  const lanes = new Map<Promise<void>, string>();
  while (!drain.aborted) {
    const topics = await listDueTopics(store.driver, workflows, store.now()).catch(reportDatabase);
    const busy = new Map<string, number>();
    for (const key of lanes.values()) busy.set(key, (busy.get(key) ?? 0) + 1);
    for (const topic of topics ?? []) {
      const key = JSON.stringify(topic);
      if ((busy.get(key) ?? 0) >= MOST_CALLS) continue;
      const lane: Promise<void> = new Lane(notifier, topic)
        .run()
        .catch(reportDatabase)
        .finally(() => lanes.delete(lane));
      lanes.set(lane, key);
    }
    await sleep(POLL_MS, undefined, { signal: drain }).catch(() => {});
  }
  await Promise.all(lanes.keys());
}
