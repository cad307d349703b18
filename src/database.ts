// Durable runs, as their users meet them.

import { z } from "zod";
import { BatonError } from "./core/errors.js";
import { type AnyWorkflow, getDefinition, type WorkflowDefinition } from "./core/flow/definition.js";
import { MODEL, PRICES } from "./core/model.js";
import { ANY, COUNT, checkOptions, FUNCTION, TEXT } from "./core/options.js";
import { CALLBACKS } from "./core/tracing/scope.js";
import { copy, mapValues, type Values } from "./core/values/copy.js";
import type { Workflow } from "./define-workflow.js";
import type { AuditEntry } from "./durable/audit/entries.js";
import { redactAudit } from "./durable/audit/redact.js";
import { listVersions } from "./durable/deploy/compatibility.js";
import type { Effect } from "./durable/effects/ledger.js";
import { LeaseKeeper } from "./durable/execution/lease-keeper.js";
import type { RunSettings } from "./durable/execution/own-run.js";
import { holdThreads } from "./durable/execution/thread-hold.js";
import {
  type Action,
  type ActionName,
  FILTER,
  getRules,
  listRules,
  RECORD_ACTIONS,
  type RecordActions,
  RUNNER_ACTIONS,
  type RunnerActions,
} from "./durable/runs/actions.js";
import { actOnAll, type BulkActions, type BulkScope } from "./durable/runs/bulk.js";
import { INBOX_OPTIONS, type Inbox, type InboxOptions, listInbox } from "./durable/runs/inbox.js";
import {
  type Connection,
  checkName,
  type ListOptions,
  REPOSITORY,
  type RunList,
  RunRepository,
} from "./durable/runs/repository.js";
import type { Run, RunRecord } from "./durable/runs/run.js";
import { RUNNER, Runner } from "./durable/runs/runner.js";
import { RunThreads } from "./durable/runs/threads.js";
import { type WatchOptions, watchRun } from "./durable/runs/watch.js";
import { TenantCheckpointer } from "./durable/storage/checkpointer/checkpointer.js";
import type { Driver } from "./durable/storage/driver.js";
import type { Rekeyed } from "./durable/storage/encryption/rekey.js";
import { openDriver, rekeyDatabase } from "./durable/storage/open.js";
import type { Verdict } from "./durable/storage/runs/audit-rows.js";
import { RunStore } from "./durable/storage/runs/run-store.js";
import type { WorkOptions } from "./durable/worker/options.js";
import { startWorker, type Worker } from "./durable/worker/worker.js";
import { compileDurable, type Threads } from "./langgraph/compiled/durable-graph.js";
import { TENANT } from "./langgraph/compiled/exclusive.js";
import type { GraphCheckpointer, WorkflowGraph } from "./langgraph/compiled/graph-type.js";
import { type Backtest, type BacktestOptions, backtest } from "./tooling/insight/backtest/backtest.js";
import { explainField, type Lineage } from "./tooling/insight/lineage/why.js";

/** The calls that need no workflow code. */
export interface RunRecords<Result = Values> extends RecordActions<Result>, Pick<BulkActions, "cancelAll"> {
  get(id: string): Promise<Run<Result>>;
  /** Newest first. */
  list(options?: ListOptions): Promise<RunList<Result>>;
  audit(id: string): Promise<AuditEntry[]>;
  /** What the run has done to the world, in the order of the starts. */
  effects(id: string): Promise<Effect[]>;
  /** What a field's last value depends on, and which inputs could not have mattered. Sensitive values are masked. */
  why(id: string, field: string): Promise<Lineage>;
  /** The audit's entries as they are stored, by any process, until the run has ended or failed. */
  watch(id: string, options?: WatchOptions): AsyncIterable<AuditEntry>;
  /** Checks the audit's hash chain. With a `head` from an earlier check, also that the chain still holds it. */
  verify(id: string, options?: { head?: string }): Promise<Verdict>;
}

export interface Runs<Input = Values, Result = Values>
  extends RunRecords<Result>,
    RunnerActions<Input, Result>,
    BulkActions {
  /** Runs today's code for one step on what past runs held, and compares. It stores nothing, and runs no tool. */
  backtest(step: string, options?: BacktestOptions): Promise<Backtest>;
  /** A compiled graph whose threads are these runs. */
  compile(): WorkflowGraph<Input, Result>;
}

export interface Tenant extends RunRecords {
  readonly id: string;
  /** For any LangGraph graph. It sees only this tenant's threads, and none of its runs. */
  readonly checkpointer: GraphCheckpointer;
  /** The open questions of all its runs, oldest first. Timers and events are not among them. */
  inbox(options?: InboxOptions): Promise<Inbox>;
  runs<Input, Result, Context>(
    workflow: AnyWorkflow & Pick<Workflow<Input, Result, Context>, "compile" | "sample">,
    settings?: RunSettings<NoInfer<Context>>,
  ): Runs<Input, Result>;
}

export interface Database {
  tenant(id: string): Tenant;
  /** Starts a worker, which takes up every tenant's queued runs of these workflows, and those whose owner has died. */
  work(workflows: readonly AnyWorkflow[], options?: WorkOptions): Promise<Worker>;
  /** Brings every tenant's runs under the current key, and encrypts those that were stored in the clear. */
  rekey(): Promise<Rekeyed>;
  /** Stops this connection's workers and runs, leaving the runs `queued`, and closes it. */
  close(): Promise<void>;
}

const OPTIONS = {
  openDatabase: {
    now: FUNCTION,
    keys: z.array(z.string()).min(1).describe("a list of one or more keys, the current one first"),
  },
  runs: { model: MODEL, prices: PRICES, context: ANY, callbacks: CALLBACKS },
  inbox: INBOX_OPTIONS,
  list: { ...listRules(FILTER), limit: COUNT, cursor: ANY },
  verify: { head: TEXT },
};

async function checked<T>(call: keyof typeof OPTIONS, options: unknown, act: () => Promise<T>): Promise<T> {
  checkOptions(call, options, OPTIONS[call]);
  return act();
}

type Handler<Scope, Given> = Action & { handle(scope: Scope, ...given: never): Promise<Given> };

/** Makes a method of each action. It checks its options, and `finish` makes its result from the handler's. */
function bindActions<Calls, Scope, Given>(
  table: Record<keyof Calls, Handler<Scope, Given>>,
  scope: Scope,
  finish: (handling: Promise<Given>, options?: Values) => Promise<unknown>,
): Calls {
  return mapValues<Handler<Scope, Given>, unknown>(
    table,
    ({ parameters, handle }, name) =>
      async (...given: unknown[]) => {
        const options = given[parameters.length];
        const rules = getRules(name as ActionName);
        // One that takes none may be handed to `map`, which gives it an index.
        if (Object.keys(rules).length > 0) checkOptions(name, options, rules);
        return finish(handle(scope, ...(given as never)), options as Values);
      },
  ) as Calls;
}

function bindBulk(action: keyof BulkActions, scope: BulkScope): BulkActions[typeof action] {
  return async (filter) => {
    checkOptions(action, filter, getRules(action));
    return actOnAll(action, scope, filter);
  };
}

function recordCalls(records: RunRepository, versions?: WorkflowDefinition[]): RunRecords {
  return {
    get: (id) => records.get(id),
    list: (options) => checked("list", options, () => records.list(options)),
    audit: (id) => records.audit(id),
    effects: async (id) => (await records.effects(id, versions)).map(({ sharedWith: _, ...effect }) => effect),
    why: async (id, field) => copy(explainField(redactAudit(await records.audit(id)), field).lineage),
    watch: (id, options) => watchRun(records, id, options),
    verify: (id, options) => checked("verify", options, () => records.verify(id, options)),
    cancelAll: bindBulk("cancelAll", { records, act: ({ id }) => records.stop(id) }),
    ...bindActions<RecordActions, RunRepository, unknown>(RECORD_ACTIONS, records, (handling) => handling),
  };
}

/** A call that `close` stops still gives its run, so the database stays open until it has. */
function keepOpenFor<T>({ calls }: Connection, call: () => Promise<T>): Promise<T> {
  const ended = call().finally(() => calls?.delete(ended));
  calls?.add(ended);
  return ended;
}

function createTenant(connection: Connection, id: string): Tenant {
  const all = new RunRepository(connection, id);
  return {
    id,
    ...recordCalls(all),
    ...{ [REPOSITORY]: all },
    inbox: (options) => checked("inbox", options, () => listInbox(all, options)),
    checkpointer: Object.assign(new TenantCheckpointer(connection.store.driver, id), {
      [TENANT]: holdThreads(connection.store.driver, connection.leases, id),
    }),
    runs: (workflow, settings = {}) => {
      const definition = getDefinition(workflow);
      checkOptions("runs", settings, OPTIONS.runs);
      const records = new RunRepository(connection, id, workflow.name);
      const runner = new Runner(records, definition, settings);
      const view = (running: Promise<RunRecord>, options?: Values): Promise<Pick<Run, "id" | "status">> =>
        keepOpenFor(connection, async () => {
          const record = await running;
          return options?.brief ? { id: record.id, status: record.status } : copy(await records.view(record));
        });
      const runs: Runs = {
        ...recordCalls(records, listVersions(definition)),
        ...bindActions<RunnerActions, Runner, RunRecord>(RUNNER_ACTIONS, runner, view),
        resumeAll: bindBulk("resumeAll", {
          records,
          act: ({ id }) => RUNNER_ACTIONS.resume.handle(runner, id, { wait: false }),
        }),
        backtest: (step, options) => backtest({ ...settings, records, definition }, step, options),
        compile: () => {
          const threads = new RunThreads(records, definition, settings);
          const run: Threads["run"] = (call) => keepOpenFor(connection, () => threads.run(call));
          const load: Threads["load"] = (thread) => threads.load(thread);
          return compileDurable({ workflow, options: settings }, definition, { run, load }) as never;
        },
      };
      return { ...runs, [RUNNER]: runner } as never;
    },
  };
}

export interface DatabaseOptions {
  /** Replaces the clock of sleeps, deadlines and the times on a run, so that a test can skip days. */
  now?: () => Date;
  /** Encrypts what is stored. Each is 32 bytes in base64, the current one first. By default, those in BATON_KEYS. */
  keys?: readonly string[];
}

function readClock(now: () => Date): number {
  const time: unknown = now();
  if (time instanceof Date && !Number.isNaN(time.getTime())) return time.getTime();
  throw new BatonError("invalid_input", 'The "now" option of openDatabase() must return a valid Date.');
}

/** Opens a SQLite file, creating it if need be, or `":memory:"`, or a `postgres://` address. */
export async function openDatabase(address: string, options?: DatabaseOptions): Promise<Database> {
  checkOptions("openDatabase", options, OPTIONS.openDatabase);
  const now = options?.now;
  if (now) readClock(now);
  return createDatabase(await openDriver(address, options?.keys), now);
}

/** Marks the `now` of a test clock. It is registered, so that two copies of the package recognise each other's. */
export const SKIPS_WAITS: unique symbol = Symbol.for("baton.skipsWaits");

export function createDatabase(driver: Driver, now?: () => Date): Database {
  const connection: Connection = {
    store: new RunStore(driver, now && (() => readClock(now))),
    leases: new LeaseKeeper(driver),
    closing: false,
    skipsWaits: now && SKIPS_WAITS in now,
    calls: new Set(),
  };
  const workers = new Set<Worker>();
  let closed: Promise<void> | undefined;

  async function close(): Promise<void> {
    connection.closing = true;
    const active = [...connection.leases.active.values()];
    for (const { writer } of active) writer.halt();
    await Promise.allSettled([
      ...(connection.calls ?? []),
      ...active.map(({ ended }) => ended),
      ...Array.from(workers, (each) => each.stop()),
    ]);
    await driver.close();
  }

  return {
    tenant: (id) => createTenant(connection, checkName("tenant", id)),
    work: (workflows, options) => startWorker(connection, workers, workflows, options),
    rekey: () => rekeyDatabase(driver),
    close: () => (closed ??= close()),
  };
}
