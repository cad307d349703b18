import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { reaches, until } from "../../support/databases.js";
import { processes } from "../../support/processes.js";
import { entriesOf, latch } from "../../support/runs.js";
import { HOUR, openWithClock } from "../../support/time.js";
import { beside } from "./fixtures/branches.js";
import { workflows } from "./fixtures/workflows.js";

const ROUNDS = 10;
const start = processes("test/core/waits/fixtures/process.ts");

async function startSeveral(count, time?) {
  const { tenant, clock, address } = await openWithClock(time);
  const children = await Promise.all(Array.from({ length: count }, () => start()));
  await Promise.all(children.map((child) => child.call("open", address, clock.ms)));
  const entries = (id, kind?) => entriesOf(tenant, { id }, kind);
  const taken = async (id) => (await entries(id)).flatMap(({ output }) => output.value ?? []);
  return { tenant, clock, children, entries, taken };
}

test("accepts that race between processes count each person once", async () => {
  const { tenant, children, entries } = await startSeveral(2);
  for (const id of ["a", "b", "c"]) {
    const { waiting } = await tenant.runs(workflows.payments).start({ amount: 5 }, { id });
    const race = async (...names) => {
      const accept = (by, at) =>
        children[at].attempt("call", 0, "payments", "answer", id, waiting[0].id, { action: "accept" }, { by });
      return (await Promise.all(names.map(accept))).map(({ error }) => error?.code ?? "ok").sort();
    };
    expect(await race("ann", "ann")).toEqual(["forbidden", "ok"]);
    expect(await race("bob", "cy")).toEqual(["ok", "ok"]);
    expect((await entries(id, "tool")).map(({ approvers }) => approvers.sort())).toEqual([["ann", "bob", "cy"]]);
  }
});

test("a race between processes has one outcome, and loses no event that was accepted", async () => {
  const { tenant, clock, children, entries, taken } = await startSeveral(2);
  const [early, late] = children;
  // Their clocks stand on either side of the deadline, so whichever stores first decides.
  await early.call("setClock", clock.ms + HOUR - 1);
  await late.call("setClock", clock.ms + HOUR);
  const winners = new Set();
  /** The first and last rounds leave no doubt of the order, and the others are close. */
  function race(round, first, second) {
    const offset = round === 0 ? -Infinity : round === ROUNDS - 1 ? Infinity : (round - ROUNDS / 2) * 2;
    const [a, b] = [(ms) => early.attempt("call", ms, ...first), (ms) => late.attempt("call", ms, ...second)];
    if (Number.isFinite(offset)) return Promise.all([a(Math.max(0, offset)), b(Math.max(0, -offset))]);
    return offset < 0 ? a(0).then(async (x) => [x, await b(0)]) : b(0).then(async (y) => [await a(0), y]);
  }

  for (let round = 0; round < ROUNDS; round += 1) {
    const [timed, asked, keyed, begun] = ["timed", "asked", "keyed", "begun"].map((name) => name + round);
    const value = { value: "sent" };

    await tenant.runs(workflows.timed).start({}, { id: timed });
    const [sent] = await race(round, ["timed", "send", timed, "paid", value], ["timed", "resume", timed]);
    expect([sent.error, [["sent"], ["late", "sent"]]]).toEqual([
      undefined,
      expect.arrayContaining([await taken(timed)]),
    ]);
    expect(await entries(timed, "deadline")).toHaveLength((await taken(timed)).length - 1);
    winners.add(`event ${(await taken(timed))[0]}`);

    await tenant.runs(workflows.asked).start({}, { id: asked });
    const [answered] = await race(round, ["asked", "answer", asked, "ask", value], ["asked", "resume", asked]);
    expect([await taken(asked), answered.error?.code]).toEqual(
      answered.error ? [["late"], "not_waiting"] : [["sent"], undefined],
    );
    winners.add(`answer ${await taken(asked)}`);

    const raced = `raced${round}`;
    await tenant.runs(workflows.raced).start({}, { id: raced });
    const [replied] = await race(
      round,
      ["raced", "answer", raced, "ask", value],
      ["raced", "send", raced, "paid", value],
    );
    const passed = (await entries(raced)).map(({ step }) => step);
    expect([passed, replied.error?.code]).toEqual(replied.error ? [["rest"], "not_waiting"] : [["ask"], undefined]);

    await tenant.runs(workflows.timed).start({}, { id: keyed });
    await late.call("setClock", clock.ms);
    const twice = (value) => ["timed", "send", keyed, "paid", { value }, { key: "webhook" }];
    expect((await race(round, twice("one"), twice("two"))).map(({ error }) => error)).toEqual([undefined, undefined]);
    expect([await taken(keyed), await entries(keyed, "event")].map(({ length }) => length)).toEqual([1, 1]);
    await late.call("setClock", clock.ms + HOUR);

    await tenant.runs(workflows.once).start({}, { id: begun, wait: false });
    const sending = ["once", "send", begun, "paid", value, { wait: false }];
    const [, { error }] = await race(round, ["once", "resume", begun], sending);
    // The run is queued if it had come to rest, and otherwise its owner has found the event.
    if ((await tenant.get(begun)).status === "queued") await tenant.runs(workflows.once).resume(begun);
    expect([error, await taken(begun), (await tenant.verify(begun)).ok]).toEqual([undefined, ["sent"], true]);
  }
  expect([...winners].sort()).toEqual(["answer late", "answer sent", "event late", "event sent"]);
});

test("three workers run a schedule once a night as the clocks go back, and kills lose no sleep and no event", async () => {
  const { tenant, clock, children, entries, taken } = await startSeveral(3, "2027-11-06T12:00Z");
  const setClocks = (time) => Promise.all(children.map((child) => child.attempt("setClock", time)));
  const schedule = { cron: "30 1 * * *", timeZone: "America/New_York", tenant: "acme" };
  await Promise.all(children.map((child) => child.call("work", schedule)));
  const nights = async () =>
    (await tenant.runs(workflows.nightly).list({ status: "completed" })).runs.map(({ id }) => id.slice(8, 21));
  // 01:30 comes at 05:30 and again at 06:30 on the 7th.
  for (const [time, count] of [
    ["07T05:30", 1],
    ["07T06:31", 1],
    ["08T06:30", 2],
  ]) {
    // A sleep that ends then shows that a worker has seen the time.
    clock.ms = Date.parse(`2027-11-${time}Z`) - HOUR;
    const { id } = await tenant.runs(workflows.asleep).start({});
    await setClocks(clock.ms + HOUR);
    await reaches(tenant, id);
    await until(async () => (await nights()).length >= count);
  }

  // The first dies while a run sleeps, at some point in a stream of deliveries.
  const [first, second, last] = children;
  clock.skip(HOUR);
  await tenant.runs(workflows.asleep).start({}, { id: "asleep" });
  await tenant.runs(workflows.stream).start({ dieIn: second.pid }, { id: "stream" });
  const values = Array.from({ length: 12 }, (_, at) => `event ${at}`);
  const send = (child, value) =>
    child.attempt("call", 0, "stream", "send", "stream", "paid", { value }, { key: value });
  for (const value of values.slice(0, 3)) await send(first, value);
  await Promise.all([send(first, values[3]), sleep(8).then(first.stop)]);
  // The second dies in the step that follows a delivery. A sender that heard nothing sends again.
  for (const value of values.slice(3, 8)) if ((await send(second, value)).died) await send(last, value);
  await second.stop();
  for (const value of values.slice(8)) await send(last, value);
  await setClocks(clock.ms + HOUR);

  expect((await reaches(tenant, "asleep")).progress.completed).toEqual(["rest", "work"]);
  await until(async () => (await entries("stream")).length >= 24);
  expect([await taken("stream"), (await entries("stream", "event")).length]).toEqual([values, 12]);
  expect((await tenant.verify("stream")).ok).toBe(true);
  expect(await nights()).toEqual(["20271108T0630", "20271107T0530"]);
});

test("an answer and an event from another process act while the owner is busy in another branch", async () => {
  const { tenant, children } = await startSeveral(1);
  const busy = latch();
  const runs = tenant.runs(beside(busy.reached));
  const running = runs.start({ items: [] }, { id: "r" });
  const completed = async () => (await runs.get("r")).progress.completed;
  await until(async () => (await tenant.inbox()).questions.length === 1);
  expect(await children[0].call("callBeside", "answer", "r", "ask", {})).toBe("running");
  await until(async () => (await completed()).includes("afterAsk"));
  await children[0].call("callBeside", "send", "r", "paid");
  await until(async () => (await completed()).includes("afterPaid"));
  expect(await completed()).not.toContain("slow");
  busy.release();
  expect((await running).status).toBe("completed");
});
