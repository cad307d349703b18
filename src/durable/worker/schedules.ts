// Starts a run at each tick of a cron line, once among all the workers on a database.

import { z } from "zod";
import { errorMessage, invalidInput } from "../../core/errors.js";
import { type AnyWorkflow, WORKFLOW, type WorkflowDefinition } from "../../core/flow/definition.js";
import { ANY, optionFaults, type Rules, TEXT } from "../../core/options.js";
import { quoted, shorten } from "../../core/text/wording.js";
import { fingerprint } from "../../core/values/codec.js";
import { copy } from "../../core/values/copy.js";
import { type Delivery, holdFailures } from "../runs/delivery.js";
import { prepareRun } from "../runs/new-run.js";
import { checkName } from "../runs/repository.js";
import type { RunState } from "../runs/run.js";
import { createRunId } from "../runs/runner.js";
import type { RunStore } from "../storage/runs/run-store.js";
import { claimTick, loadDoneUntil, registerSchedule } from "../storage/schedule-rows.js";
import { queueDueRuns } from "../storage/waits/settle.js";
import { expireWaits } from "../storage/waits/wait-rows.js";
import type { Cron } from "./cron.js";

export interface Schedule {
  /** One of the worker's workflows. */
  workflow: AnyWorkflow;
  /** Such as `"0 9 * * MON-FRI"`. A sixth field, in front, gives seconds. */
  cron: string;
  /** Such as `"Europe/Berlin"`. UTC by default. */
  timeZone?: string;
  /** `"default"` by default. */
  tenant?: string;
  input?: unknown;
}

function isTimeZone(timeZone: string): boolean {
  try {
    return !!new Intl.DateTimeFormat("en", { timeZone });
  } catch {
    return false;
  }
}

const OPTIONS: Rules<Schedule> = {
  workflow: ANY,
  cron: TEXT.max(1000).describe('a cron line, such as "0 9 * * MON-FRI"').nonoptional(),
  timeZone: z.string().refine(isTimeZone).describe('the name of a time zone, such as "Europe/Berlin"'),
  tenant: TEXT,
  input: ANY,
};

interface ParsedSchedule {
  /** Stands for its workflow, cron line and time zone. */
  name: string;
  definition: WorkflowDefinition;
  cron: Cron;
  tenant: string;
  input: unknown;
  inputHash: string;
}

export interface OpenSchedule extends ParsedSchedule {
  thread: number;
  /** Nothing is due before this. */
  nextAt: number;
}

async function parseSchedule(schedule: Schedule, served: Map<string, WorkflowDefinition>): Promise<ParsedSchedule> {
  const [fault] = optionFaults(schedule, OPTIONS);
  if (fault) throw new Error(`It ${fault[0]}. ${fault[1]}`);
  const { workflow, cron: line, timeZone = "UTC", tenant = "default", input = {} } = schedule;
  const definition = workflow?.[WORKFLOW];
  if (!definition || served.get(workflow.name) !== definition)
    throw new Error(
      `Its "workflow" must be one of those that the worker was given: ${quoted([...served.keys()], "or")}.`,
    );
  checkName("tenant", tenant);
  await prepareRun(definition, input);
  const name = fingerprint([workflow.name, line.trim().split(/\s+/), timeZone]);
  // Loaded only now, since it brings a library of time zones.
  const { Cron } = await import("./cron.js");
  try {
    return {
      name,
      definition,
      cron: new Cron(line, timeZone),
      tenant,
      input: copy(input),
      inputHash: fingerprint(input),
    };
  } catch (error) {
    const cause = errorMessage(error).replace(/\.$/, "");
    throw new Error(`"${shorten(line)}" is not a cron line that ticks. ${cause}. Give one such as "0 9 * * MON-FRI".`);
  }
}

/** Checks the schedules, and notes in the database those that are new. */
export async function openSchedules(
  store: RunStore<RunState>,
  served: Map<string, WorkflowDefinition>,
  schedules: readonly Schedule[] = [],
): Promise<OpenSchedule[]> {
  const parsed: ParsedSchedule[] = [];
  for (const [at, schedule] of schedules.entries()) {
    const refuse = (error: unknown): never => {
      throw invalidInput(`The call to work() cannot use schedules[${at}]. ${errorMessage(error)}`);
    };
    parsed.push(await parseSchedule(schedule, served).catch(refuse));
  }
  const opened: OpenSchedule[] = [];
  for (const schedule of parsed) {
    const { tenant, name, inputHash } = schedule;
    const alike = parsed.filter((other) => other.tenant === tenant && other.name === name);
    const inputs = alike.map((other) => other.inputHash);
    const thread = await registerSchedule(store.driver, { tenant, name, input: inputHash }, inputs, store.now());
    opened.push({ ...schedule, thread, nextAt: -Infinity });
  }
  return opened;
}

/** Queues a run for the latest tick that has had none, and says whether it did. */
export async function startDueTick(store: RunStore<RunState>, schedule: OpenSchedule): Promise<boolean> {
  const { thread, definition, cron, tenant, input } = schedule;
  const now = store.now();
  if (now < schedule.nextAt) return false;
  const seen = (await loadDoneUntil(store.driver, thread)) ?? now;
  const tick = cron.findLatest(seen, now);
  if (tick === undefined) {
    schedule.nextAt = cron.findNext(seen);
    return false;
  }
  const workflow = definition.spec.name;
  const id = createRunId(workflow, `${new Date(tick).toISOString().replace(/[-:]|\.000/g, "")}-${thread}`);
  const { state, entry } = await prepareRun(definition, input);
  const transition = { status: "queued" as const, owner: null, state, entries: [entry] };
  return !!(await store.create(
    { tenant, id, workflow },
    { ...transition, delivery: () => claimTick(thread, seen, tick) },
  ));
}

// Puts waiting runs in the queue as they fall due.

/** Queues all of a workflow's due runs. Tenants take turns, so that one's backlog does not hold up another's timer. */
export async function queueAllDue(
  store: RunStore<RunState>,
  workflow: string,
  stop: AbortSignal,
  queued: () => void,
): Promise<void> {
  let served: string[] = [];
  while (!stop.aborted) {
    const { tenants, more, failed } = await queueDueRuns(store.driver, workflow, served, store.now());
    for (const { tenant, id } of failed) {
      const record = await store.get(tenant, id);
      if (record?.status !== "failed") continue;
      const delivery: Delivery = () => expireWaits(record.thread, store.now());
      const state = await holdFailures(store, record);
      await store.transition(record, { status: "queued", owner: null, state, entries: [], delivery });
    }
    if (tenants.length > 0) queued();
    if (!more && served.length === 0) return;
    served = more ? [...served, ...tenants] : [];
    // SQLite answers without yielding, which would keep the queued runs waiting.
    await new Promise(setImmediate);
  }
}
