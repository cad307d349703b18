import { expect, test } from "vitest";
import { z } from "zod";
import { defineState, fact, workflow } from "../../../src/index.js";
import { reaches, sql, until } from "../../support/databases.js";
import { DAY, HOUR, openWithClock } from "../../support/time.js";

const state = defineState({ region: fact(z.string().default("all")) });
const note = state.step("note", { reads: [], writes: [], run: () => ({}) });
const digest = workflow({ name: "digest", state, input: ["region"], result: ["region"], flow: [note] });

const hourly = { workflow: digest, cron: "0 * * * *", tenant: "acme" };

/** The ticks that have a run, oldest first, as `0101T0900`. A run's id holds its tick. */
async function listTicks(tenant) {
  return (await tenant.list()).runs.map(({ id }) => id.slice(11, 20)).reverse();
}

/** Moves the clock to a tick, and waits for its run. */
async function passTo({ clock, tenant }, time, tick) {
  clock.set(time);
  await until(async () => (await listTicks(tenant)).includes(tick));
}

test("three workers start one run a tick, and none for the time before they first saw the schedule", async () => {
  const opened = await openWithClock("2027-01-01T08:30:00Z");
  for (let count = 0; count < 3; count += 1) await (await opened.connect()).work([digest], { schedules: [hourly] });
  await passTo(opened, "2027-01-01T09:00:00Z", "0101T0900");
  await passTo(opened, "2027-01-01T10:59:59Z", "0101T1000");
  for (const { id } of (await opened.tenant.list()).runs) await reaches(opened.tenant, id);
  expect(await listTicks(opened.tenant)).toEqual(["0101T0900", "0101T1000"]);
});

test("after downtime only the latest tick runs, and erasing its run does not bring it back", async () => {
  const opened = await openWithClock();
  const { db, tenant, clock } = opened;
  await (await db.work([digest], { schedules: [hourly] })).stop();
  clock.skip(400 * DAY + 2.5 * HOUR);
  const worker = await db.work([digest], { schedules: [hourly] });
  const [{ id }] = await until(
    async () => (await tenant.list({ status: "completed" })).runs.length && (await tenant.list()).runs,
  );
  await worker.stop();
  expect(await listTicks(tenant)).toEqual(["0205T0200"]);
  await tenant.erase(id);
  // A worker looks at its schedules as it starts, so it has done so once it has stopped.
  await (await db.work([digest], { schedules: [hourly] })).stop();
  await db.work([digest], { schedules: [hourly] });
  await passTo(opened, "2028-02-05T03:00:00Z", "0205T0300");
  expect(await listTicks(tenant)).toEqual(["0205T0300"]);
});

test.each([
  // 02:30 does not exist on 14 March, and 01:30 comes twice on 7 November.
  ["skip", "30 2 * * *", "2027-03-13", ["03-13T07:30", "03-14T07:30", "03-15T06:30"]],
  ["repeat", "30 1 * * *", "2027-11-06", ["11-06T05:30", "11-07T05:30", "11-08T06:30"]],
])("a daily time that the clocks %s runs once that day", async (_, cron, start, ticks) => {
  const opened = await openWithClock(start);
  await opened.db.work([digest], { schedules: [{ ...hourly, cron, timeZone: "America/New_York" }] });
  const expected = ticks.map((tick) => tick.replace(/[-:]/g, ""));
  // Each tick is first seen over an hour late, when the repeated time has come twice.
  for (const [at, tick] of ticks.entries())
    await passTo(opened, new Date(Date.parse(`2027-${tick}Z`) + 1.2 * HOUR).toISOString(), expected[at]);
  expect(await listTicks(opened.tenant)).toEqual(expected);
});

test("schedules that differ only in their input each run, by default for the default tenant", async () => {
  const { db, clock } = await openWithClock();
  const schedules = [{ region: "eu" }, undefined].map((input) => ({ workflow: digest, cron: "@daily", input }));
  await db.work([digest], { schedules });
  clock.skip(DAY);
  const list = async () => (await db.tenant("default").list({ status: "completed" })).runs;
  await until(async () => (await list()).length === 2);
  expect((await list()).map(({ result }) => result.region).sort()).toEqual(["all", "eu"]);
});

/** Each deploy is a time on 1 January, and the regions that a worker then starts with and stops. Gives the runs. */
async function listRunsAfter(...deploys) {
  const { db, tenant, clock } = await openWithClock();
  for (const [time, ...regions] of deploys) {
    clock.set(`2027-01-01T${time}Z`);
    const worker = await db.work([digest], { schedules: regions.map((region) => ({ ...hourly, input: { region } })) });
    // A worker looks at its schedules as it starts, so it has done so once it has stopped.
    await worker.stop();
  }
  const ran = async ({ id }) => `${id.slice(16, 20)} ${(await tenant.audit(id))[0].input.region}`;
  return (await Promise.all((await tenant.list()).runs.map(ran))).sort();
}

test.each([
  ["changed and changed back", ["08:30 eu", "08:59 us", "09:00 us", "09:01 eu", "10:00 eu"], ["0900 us", "1000 eu"]],
  ["changed after a tick", ["08:30 eu", "09:00 eu", "09:01 us", "09:02 eu", "09:03 us"], ["0900 eu"]],
  ["changed while no worker runs", ["08:30 eu", "09:10 us", "09:11 eu"], ["0900 us"]],
  ["changed back while no worker runs", ["07:30 eu", "07:40 us", "09:10 eu"], ["0900 eu"]],
  ["changed beside another", ["08:30 eu us", "09:10 asia eu", "09:20 eu us"], ["0900 asia", "0900 eu"]],
  ["added beside another", ["08:30 eu", "09:10 us eu"], ["0900 eu"]],
])("a tick runs once when a schedule's input is %s", async (_, deploys, runs) => {
  expect(await listRunsAfter(...deploys.map((deploy) => deploy.split(" ")))).toEqual(runs);
});

test("workers that each have their own input each run every tick, and the one that they missed", async () => {
  const { db, tenant, clock } = await openWithClock();
  const work = (region) => db.work([digest], { schedules: [{ ...hourly, input: { region } }] });
  const hasRuns = (count) => until(async () => (await listTicks(tenant)).length === count);
  const [eu] = [await work("eu"), await work("us")];
  clock.skip(HOUR);
  await hasRuns(2);
  await eu.stop();
  clock.skip(HOUR);
  await hasRuns(3);
  await (await work("eu")).stop();
  expect(await listTicks(tenant)).toEqual(["0101T0100", "0101T0100", "0101T0200", "0101T0200"]);
});

test("a bad schedule is refused with its cause, before any is stored", async () => {
  const { db, address } = await openWithClock();
  const other = workflow({ name: "other", state, input: [], result: [], flow: [note] });
  for (const [change, cause] of [
    [{ cron: "61 * * * *" }, "range 0-59"],
    [{ cron: "0 9" }, "five fields"],
    [{ cron: "" }, "five fields"],
    [{ cron: "0 0 30 2 *" }, "day of month"],
    [{ timeZone: "Mars/Olympus" }, "time zone"],
    [{ timezone: "UTC" }, '"timeZone"'],
    [{ input: { region: 1 } }, '"region"'],
    [{ tenant: "" }, "tenant"],
    [{ workflow: other }, '"digest"'],
  ]) {
    const error = await db.work([digest], { schedules: [hourly, { ...hourly, ...change }] }).catch((error) => error);
    expect([error.code, error.message]).toEqual(["invalid_input", expect.stringMatching(/schedules\[1\]/)]);
    expect(error.message).toContain(cause);
  }
  expect(await sql(address, "SELECT * FROM baton_schedules")).toEqual([]);
});
