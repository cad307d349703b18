import { fork } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { defineState, fact, parallel, workflow } from "../../../src/index.js";
import { agentWriting } from "../../support/agents.js";
import { bundleProgram } from "../../support/bundles.js";
import { newAddress, sql, until } from "../../support/databases.js";
import { tempDir } from "../../support/files.js";
import { answers, mockOpenAI, says } from "../../support/mock-openai.js";
import { entriesOf, latch, open, runsOf, thrownBy } from "../../support/runs.js";
import { limited } from "./fixtures/limited.js";

/** A workflow of code steps side by side, each given as its options. */
function sideBySide(name, ...steps) {
  const state = defineState({ unused: fact(z.string()) });
  const made = steps.map((options, at) => state.step(`s${at}`, { reads: [], writes: [], run() {}, ...options }));
  return workflow({ name, state, input: [], result: [], flow: [parallel(...made)] });
}

const countPlaces = async (address) => (await sql(address, "SELECT id FROM baton_places")).length;

test("two processes share a limit's places and rate, take turns, and a killed one's place comes free", async () => {
  const [address, log] = [await newAddress(), join(tempDir(), "log")];
  const runs = await runsOf(limited, {}, address);
  const child = fork(bundleProgram("test/durable/runs/fixtures/limited.ts"), ["serve", address], { execArgv: [] });
  onTestFinished(() => void child.kill("SIGKILL"));
  await once(child, "message");
  const readLog = () => JSON.parse(`[${readFileSync(log, "utf8").trim().split("\n")}]`);

  const input = { log, holds: [150, 0, 0, 0, 0, 0, 0, 150] };
  child.send(input);
  const [[theirs], ours] = await Promise.all([once(child, "message"), runs.start(input)]);
  expect([theirs, ours.status]).toEqual(["completed", "completed"]);
  expect(readLog().map(({ what }) => what)).toEqual(Array(16).fill(["start", "end"]).flat());
  const starts = readLog().filter(({ what }) => what === "start");
  // Each process alone would be done in half of this.
  expect(starts.at(-1).at - starts[0].at).toBeGreaterThanOrEqual(15 * 100);
  expect(starts.filter(({ pid }, at) => at > 0 && pid !== starts[at - 1].pid).length).toBeGreaterThan(2);

  child.send({ log, holds: [600_000] });
  await until(() => readLog().length === 33);
  const waiting = runs.start({ log, holds: [0] });
  await until(async () => (await countPlaces(address)) === 2);
  expect(readLog()).toHaveLength(33);
  child.kill("SIGKILL");
  expect((await waiting).status).toBe("completed");
  await until(async () => (await countPlaces(address)) === 0);
});

test.each([
  ["a database", async (flow) => (await runsOf(flow, {}, await newAddress())).start({})],
  ["a plain graph", (flow) => flow.compile().invoke({})],
])("on %s, steps with one name share its places, and waiting uses no timeout", async (_, start) => {
  const seen = { now: 0, most: 0, runs: 0 };
  async function run() {
    seen.most = Math.max(seen.most, ++seen.now);
    await sleep(100);
    seen.now -= 1;
    seen.runs += 1;
  }
  const step = { limit: { name: "pair", concurrency: 2 }, timeoutMs: 600, run };
  await start(sideBySide("pairs", ...Array(16).fill(step)));
  expect(seen).toEqual({ now: 0, most: 2, runs: 16 });
});

test("spaces a code step's attempts, on a plain graph too", async () => {
  const times = [];
  const run = () => (times.push(performance.now()) < 3 ? Promise.reject(new Error("busy")) : undefined);
  const step = { limit: { name: "tries", perMinute: 600 }, retry: { attempts: 3, backoffMs: 0 }, run };
  const began = performance.now();
  await sideBySide("tries", step).compile().invoke({});
  expect(times[2] - began).toBeGreaterThanOrEqual(200);
});

test("counts each of an agent's requests, and the wait between them uses no timeout", async () => {
  const mock = await mockOpenAI(
    answers({ answer: "warm" }),
    answers({ answer: "a" }),
    says("?"),
    answers({ answer: "b" }),
  );
  await agentWriting().ask();
  const { flow } = agentWriting(undefined, { limit: { name: "model", perMinute: 50 }, timeoutMs: 1000 });
  const runs = await runsOf(flow, {}, await newAddress());
  const began = Date.now();
  await runs.start({ question: "Why?" });
  const run = await runs.start({ question: "Why?" });

  expect(run.result).toEqual({ answer: "b" });
  expect((await entriesOf(runs, run, "error")).map(({ code }) => code)).toEqual(["contract_violation"]);
  expect(mock.arrivals[3].at - began).toBeGreaterThanOrEqual(2 * 1200);
});

test("an abort or a worker's stop ends the wait, with no attempt used", async () => {
  const [address, held, ran] = [await newAddress(), latch(), []];
  const run = (_, { runId }) => ran.push(runId) && held.reached;
  const flow = sideBySide("queue", { limit: { name: "one", concurrency: 1 }, run });
  const db = await open(address);
  const runs = db.tenant("acme").runs(flow);
  const first = runs.start({}, { id: "first" });
  await until(() => ran.length === 1);

  const controller = new AbortController();
  const aborted = runs.start({}, { id: "second", signal: controller.signal });
  await until(async () => (await countPlaces(address)) === 2);
  controller.abort();
  expect((await aborted).status).toBe("queued");
  await until(async () => (await countPlaces(address)) === 1);

  const worker = await db.work([flow]);
  await until(async () => (await countPlaces(address)) === 2);
  await worker.stop();
  expect((await runs.get("second")).status).toBe("queued");

  held.release();
  await first;
  expect((await runs.resume("second")).progress).toMatchObject({ completed: ["s0"], failures: {} });
  expect(ran).toEqual(["first", "second"]);
});

test("refuses a limit that is malformed, or that differs from another of its name", async () => {
  const bad = [{ name: "a" }, { perMinute: 1 }, { name: "a", perMinute: 0 }, { name: "a", perSecond: 1 }, 5];
  for (const limit of bad) expect(() => sideBySide("bad", { limit })).toThrow(/limit/);
  const [slow, fast] = [10, 20].map((perMinute) => ({ limit: { name: "api", perMinute } }));
  expect(() => sideBySide("both", slow, fast)).toThrow(/"s1" sets the limit "api" to .*20.*"s0" to .*10/);

  const state = defineState({ unused: fact(z.string()) });
  const flow = [slow, fast].map((step, at) =>
    state.call(`c${at}`, { workflow: sideBySide(`w${at}`, step), input: {}, result: {} }),
  );
  expect(() => workflow({ name: "calls", state, input: [], result: [], flow })).toThrow(/the limit "api"/);
  const db = await open(await newAddress());
  const refusal = await thrownBy(() => db.work([sideBySide("slow", slow), sideBySide("fast", fast)]));
  expect(refusal).toMatchObject({ code: "invalid_input", message: expect.stringContaining('the limit "api"') });
});
