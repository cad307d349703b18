import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { createApp } from "../../examples/http/app.js";
import { refund } from "../../examples/http/refund.js";
import { bearerTokens } from "../../examples/users.js";
import { defineState, fact, openDatabase, workflow } from "../../src/index.js";
import { bundleProgram } from "../support/bundles.js";
import { root, tempDir } from "../support/files.js";

const USERS = JSON.stringify({ a: { identity: "ana", tenant: "acme" }, g: { identity: "gil", tenant: "globex" } });
const input = { cents: "4500", boughtOn: "2026-01-01" };

function clientOf(url) {
  const send = (path, body?, { token = "a", accept = "application/json", signal = undefined } = {}) =>
    fetch(url + path, {
      method: body === undefined ? "GET" : "POST",
      headers: { authorization: `Bearer ${token}`, accept },
      body: typeof body === "string" ? body : JSON.stringify(body),
      signal,
    });
  const call = async (...request) => {
    const response = await send(...request);
    return { http: response.status, ...(await response.json()) };
  };
  return { send, call };
}

async function serve(served = refund) {
  const db = await openDatabase(":memory:");
  const app = createApp((tenant) => db.tenant(tenant).runs(served), bearerTokens(USERS)).listen(0, "127.0.0.1");
  await once(app, "listening");
  onTestFinished(() => {
    app.close().closeAllConnections();
    return db.close();
  });
  return clientOf(`http://127.0.0.1:${app.address().port}`);
}

function oneStep(run) {
  const state = defineState({ done: fact(z.boolean()) });
  return workflow({
    name: "one",
    state,
    input: [],
    result: ["done"],
    flow: [state.step("work", { writes: ["done"], run })],
  });
}

test("a run that waits is answered after the server restarts, in the caller's name", async () => {
  const env = { ...process.env, BATON_USERS: USERS, BATON_DB: join(tempDir(), "runs.db"), PORT: "0" };
  const launch = async () => {
    const child = spawn(process.execPath, [bundleProgram("examples/http/main.ts")], { cwd: root, env });
    onTestFinished(() => child.kill("SIGKILL"));
    const [said] = await once(child.stdout, "data");
    return { child, ...clientOf(/http\S+/.exec(said)[0]) };
  };
  const first = await launch();
  const { id, waiting } = await first.call("/runs", { input });
  expect(waiting[0].shown).toEqual({ cents: "4500", returnBy: "2026-01-31T00:00:00.000Z" });
  first.child.kill("SIGTERM");
  expect(await once(first.child, "exit")).toEqual([0, null]);

  const run = await (await launch()).call(`/runs/${id}/answer`, { question: waiting[0].id, value: { approved: true } });
  expect(run).toMatchObject({
    http: 200,
    status: "completed",
    tenant: "acme",
    result: { refunded: "4500", approver: "ana" },
  });
});

test("streams each step's progress, and then the run", async () => {
  const { send } = await serve();
  const text = await (await send("/runs", { input }, { accept: "text/event-stream" })).text();
  const events = [...text.matchAll(/event: (.*)\ndata: (.*)\n\n/g)].map(([, name, data]) => [name, JSON.parse(data)]);
  expect(events.slice(0, 2)).toMatchObject([
    ["step_start", { step: "deadline" }],
    ["step_end", { step: "deadline", status: "completed" }],
  ]);
  expect(events.at(-1)).toMatchObject(["run", { status: "waiting" }]);
});

test("streams while a step runs, and finishes the run when the caller hangs up", async () => {
  let release = () => {};
  const held = new Promise((resolve) => (release = resolve));
  const { send, call } = await serve(oneStep(() => held.then(() => ({ done: true }))));
  const caller = new AbortController();
  const response = await send(
    "/runs",
    { id: "R 1/2", input: {} },
    { accept: "text/event-stream", signal: caller.signal },
  );
  expect(Buffer.from((await response.body.getReader().read()).value).toString()).toContain("event: step_start");
  expect(await call("/runs/R%201%2F2/resume", "")).toMatchObject({ http: 409, code: "busy" });
  caller.abort();
  release();
  await vi.waitUntil(async () => (await call("/runs/R%201%2F2")).status === "completed", { timeout: 60_000 });
});

test("gives a failed run as a run, and resumes it", async () => {
  const run = vi.fn().mockRejectedValueOnce(new Error("The bank is down")).mockResolvedValue({ done: true });
  const { call } = await serve(oneStep(run));
  expect(await call("/runs", { id: "R", input: {} })).toMatchObject({ http: 200, error: { code: "step_failed" } });
  expect((await call("/runs/R/resume", "")).result).toEqual({ done: true });
});

test("gives each wrong call its status, and leaves the run as it was", async () => {
  const { call } = await serve();
  const before = await call("/runs", { id: "R", input });
  const answer = { question: before.waiting[0].id, value: { approved: true } };
  for (const [http, code, ...request] of [
    [401, "unauthorized", "/runs/R", undefined, { token: "unknown" }],
    [404, "not_found", "/runs/R", undefined, { token: "g" }],
    [404, "not_found", "/runs/R/answer", answer, { token: "g" }],
    [404, "no_route", "/run"],
    [400, "bad_request", "/runs/%E0"],
    [400, "bad_request", "/runs", "{"],
    [400, "bad_request", "/runs", '{"input":{"cents":1234567890123456789,"boughtOn":"2026-01-01"}}'],
    [400, "bad_request", "/runs", { input, tenant: "globex" }],
    [413, "too_large", "/runs", { input: "x".repeat(2_000_000) }],
    [422, "invalid_input", "/runs", { input: { cents: "lots" } }, { accept: "text/event-stream" }],
    [422, "invalid_answer", "/runs/R/answer", { ...answer, value: { approved: "yes" } }],
    [409, "id_taken", "/runs", { id: "R", input: { ...input, cents: "1" } }],
    [409, "not_waiting", "/runs/R/answer", { ...answer, question: "another" }],
  ]) {
    expect(await call(...request)).toMatchObject({ http, code });
  }
  expect(await call("/runs/R")).toEqual(before);
});

test.for(["", '{"s3cret":', '{"s3cret":{"identity":"ana"}}'])(
  "refuses the users %j without quoting a token",
  (json) => {
    expect(() => bearerTokens(json)).toThrow(/^Set BATON_USERS(?!.*s3cret)/);
  },
);

test("no reply holds a sensitive value, or a copy of one", async () => {
  const state = defineState({ card: fact(z.string(), { sensitive: true }), note: fact(z.string()) });
  const run = ({ card }) => ({ note: `Charged ${card}` });
  const flow = [state.step("charge", { reads: ["card"], writes: ["note"], run })];
  const { call } = await serve(workflow({ name: "pay", state, input: ["card"], result: ["card", "note"], flow }));
  const result = { card: "[sensitive]", note: "Charged [sensitive]" };
  expect((await call("/runs", { id: "P-1", input: { card: "4111-1111" } })).result).toEqual(result);
  expect((await call("/runs/P-1")).result).toEqual(result);
  const { entries } = await call("/runs/P-1/audit");
  expect([entries.at(-1).output, JSON.stringify(entries).includes("4111-1111")]).toEqual([result, false]);
  expect((await call("/runs/P-1/audit", undefined, { token: "g" })).http).toBe(404);
});
