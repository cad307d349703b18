// All that one history has around the runner: its process, clock, bank and deployed code, and what it saw of each run.
import { setImmediate as nextTurn } from "node:timers/promises";
import { BatonError } from "../../src/index.js";
import { CrashableConnection } from "../../src/tooling/testing/crashable.js";
import { testClock } from "../../src/tooling/testing/test-clock.js";
import { Bank, describePayment } from "./bank.js";
import { buildWorkflow } from "./build.js";
import { listNodes } from "./flows.js";
import { replay } from "./replay.js";

const REFUSALS = ["invalid_input", "not_waiting", "workflow_changed", "busy"];

export class World {
  bank = new Bank();
  clock = testClock("2030-01-01");
  /** The runs that exist, oldest first. See `describeRun`. */
  runs = [];
  /** Every program that has been deployed, oldest first. */
  programs = [];
  /** What happened, in words. */
  story = [];
  /** Mishaps for the next call: `{ crash?: { write, side }, interrupt?: { event, by }, meanwhile?: { body, act } }`. */
  mishap = {};
  /** Says so once a branch has waited for a busy one. */
  stuck;
  #counts = new Map();
  #driver;
  #tenant;
  #connection;
  #workflows = [];
  /** The run that the current call is for, and the payments that the call has touched. */
  #call;

  constructor(driver, tenant, program) {
    this.#driver = driver;
    this.#tenant = tenant;
    this.#connection = new CrashableConnection(driver, this.clock.now);
    this.deploy(program);
  }

  get program() {
    return this.programs.at(-1);
  }

  get api() {
    return this.#connection.db.tenant(this.#tenant).runs(this.#workflows[0]);
  }

  deploy(program, keepsPrevious = false) {
    this.#workflows.unshift(buildWorkflow(program, this, keepsPrevious ? this.#workflows.slice(0, 1) : []));
    this.programs.push(program);
  }

  close() {
    return this.#connection.close();
  }

  /** The node of a path, in today's program. */
  nodeAt(path) {
    const name = path.split("/").at(-1).replace(/\[.*/, "");
    return listNodes(this.program.flow).find((node) => node.name === name);
  }

  /** A place is a step and the items that it works on. Unlike a path, it stays the same when a list is reordered. */
  placeOf({ name, items }, inputs) {
    return [name, ...items.map((item) => inputs[item])].join(" of ");
  }

  placeAt({ input }, path) {
    const items = Array.from(path.matchAll(/forEach\d+\[(\d+)\]/g), ([, index]) => input.items[index]);
    return [this.nodeAt(path).name, ...items].join(" of ");
  }

  /** How often this has happened at a place, in the whole history. */
  count(what, place, happens = true) {
    const key = `${what} ${place}`;
    return this.#counts.set(key, (this.#counts.get(key) ?? 0) + Number(happens)).get(key);
  }

  failIfPlanned({ fails }, place, payment?) {
    if (this.count("attempt", place) > (fails ?? 0)) return;
    if (payment) payment.threw = true;
    throw new Error("planned");
  }

  /** Lets other branches overtake, without the chance that a timer brings. */
  async dawdle({ slow, name }) {
    const { meanwhile } = this.#call;
    if (meanwhile && --meanwhile.body === 0) await this.#holdBusy(name, meanwhile);
    for (let turn = 0; slow && turn < 3; turn += 1) await nextTurn();
  }

  /** Keeps a step busy while `act` reaches the run from outside, and until the branch that it names has moved. */
  async #holdBusy(name, { act }) {
    const { run, heard, isCalm } = this.#call;
    // The other branches come to rest first.
    for (let before = -1; before !== heard.length; ) {
      before = heard.length;
      await this.#passTurns();
    }
    const view = await this.api.get(run.id);
    const from = heard.length;
    this.story.push(`    while ${name} is busy:`);
    const path = await act(run, view.waiting).catch((error) => {
      if (!REFUSALS.includes(error.code) && !this.#connection.crashed) this.stuck = error.stack;
    });
    // A failed step stays as it is, and so does an item that is to start again, or a run that is to roll back.
    const mustMove = path && isCalm && Object.keys(view.progress.failures).length === 0;
    const hasMoved = () => heard.slice(from).includes(path);
    for (let round = 0; round < (mustMove ? 200 : 1) && !hasMoved(); round += 1) await this.#passTurns();
    if (mustMove && !hasMoved() && Object.keys((await this.api.get(run.id)).progress.failures).length === 0)
      this.stuck = `${path} did not go on while ${name} was busy`;
  }

  /** Each read waits for the transactions before it. */
  async #passTurns() {
    for (let turn = 0; turn < 4; turn += 1)
      await this.api.list({ status: "rolled_back", limit: 1 }).then(() => nextTurn());
  }

  async pay(node, key, request) {
    const { run, touched } = this.#call;
    const isNew = !this.bank.payments.has(key);
    const payment = this.bank.pay(key, { step: node.name, ...request });
    this.story.push(`    the bank ${isNew ? "makes" : "is asked again for"} ${describePayment(payment)}`);
    for (const set of [run.asked, run.holds, touched]) set.add(payment);
    await this.dawdle(node);
    return payment;
  }

  reverse({ undoFails, name }, { undoes, idempotencyKey }) {
    const payment = this.bank.reverse(undoes, idempotencyKey);
    if (payment) {
      this.story.push(`    the bank undoes payment ${payment.receipt}`);
      this.#call.touched.add(payment);
      payment.undoneBy ??= this.#call.run;
    }
    if (!undoFails || this.count("undo", name) > 1) return;
    if (payment) payment.inDoubt = true;
    throw new Error("planned");
  }

  /** What the simulation knows of a run. It joins `runs` once a call has stored it. */
  describeRun(input, parent?) {
    return {
      id: `r${this.runs.length + 1}`,
      input,
      parent,
      program: this.program,
      /** The payments that it asked the bank for, and those together with the ones that it took over. */
      asked: new Set(),
      holds: new Set(),
      /** The paths that it began, by place. */
      reached: new Map(),
      /** The answers and events that it accepted. */
      answers: [],
      /** Those that came while it was busy. They count once its audit has had the chance to take them in. */
      pending: [],
      /** The answers that were sent while it was busy. A crash can hide from the sender that one was stored. */
      offered: [],
      events: [],
    };
  }

  /** Makes one call, and looks at every run. Gives "done", "crashed" or the code of a refusal. */
  async call(run, words, act) {
    const { crash, interrupt, meanwhile } = this.mishap;
    const touched = new Set();
    const controller = new AbortController();
    let [heard, interrupting] = [[]];
    const onEvent = ({ type, step, undo }) => {
      if (heard.push(step) === interrupt?.event) {
        this.story.push(`    the caller's ${interrupt.by} comes now`);
        interrupting = Promise.allSettled([interrupt.by === "abort" ? controller.abort() : this.api.cancel(run.id)]);
      }
      if (type !== "step_start" || undo) return;
      const place = this.placeAt(run, step);
      run.reached.set(place, (run.reached.get(place) ?? new Set()).add(step));
    };
    this.mishap = {};
    this.#call = { run, touched, heard, isCalm: !crash && !interrupt, meanwhile: meanwhile && { ...meanwhile } };
    for (const each of this.runs) each.wasResumed = each === run && words.startsWith("resume");
    this.story.push(`  ${words}`);
    this.#connection.crashAt(crash?.write ?? Infinity, crash?.side);
    const thrown = await act(this.api, { onEvent, signal: controller.signal }).then(
      () => undefined,
      (error) => error,
    );
    await interrupting;
    const { crashed } = this.#connection;
    await this.#connection.close();
    this.#connection = new CrashableConnection(this.#driver, this.clock.now);
    if (crashed) this.story.push(`    the process crashes just ${crash.side} the call's write ${crash.write}`);
    else if (thrown instanceof BatonError && REFUSALS.includes(thrown.code))
      this.story.push(`    refused, ${thrown.code}: ${thrown.message}`);
    else if (thrown) throw thrown;
    if (crashed || interrupting) for (const payment of touched) payment.inDoubt = true;
    await this.#observe(run);
    return crashed ? "crashed" : (thrown?.code ?? "done");
  }

  async #observe(called) {
    const { api } = this;
    if (!this.runs.includes(called) && (await api.list()).runs.length > this.runs.length) this.runs.push(called);
    for (const run of this.runs) {
      run.before = run.view;
      run.view = await api.get(run.id);
      run.effects = await api.effects(run.id);
      if (run !== called && run.view.status === run.before.status) continue;
      run.audit = await api.audit(run.id);
      if (run.view.status !== "running") for (const [list, given] of run.pending.splice(0)) list.push(given);
      run.path = replay(this.program, run.audit);
      const { status, error, waiting } = run.view;
      const detail = error?.message ?? waiting.map(({ kind, step }) => `${step} (${kind})`).join(", ");
      this.story.push(`    ${run.id} is ${status}${detail && `: ${detail}`}`);
    }
  }
}
