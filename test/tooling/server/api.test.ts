import { expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { defineState, fact, workflow } from "../../../src/index.js";
import { newAddress } from "../../support/databases.js";
import { asking, CARD, CLAIM, claim, defineShop, defineVerdicts, running, SSN, serve } from "./workflows.js";

const DAY = 86_400_000;

async function withClaim(options = {}) {
  const server = await serve([claim], onTestFinished, { address: await newAddress(), ...options });
  const run = await server.api("olga", "/runs", { workflow: "claim", input: CLAIM, id: "C-1" });
  const [credit, legal] = run.waiting.map(({ id }) => id);
  const answer = (name, question, value, more = {}) =>
    server.api(name, "/runs/C-1/answer", { question, value, ...more });
  return { ...server, run, credit, legal, answer };
}

const parseEvents = (text) =>
  Array.from(text.matchAll(/^data: (.*)\nid: (\d+)$/gm), ([, data, id]) => ({ id: Number(id), ...JSON.parse(data) }));

test("takes a run from its start to its result, in the names of those who answer", async () => {
  const { api, run, credit, legal, answer } = await withClaim();
  expect(run).toMatchObject({ http: 200, status: "waiting", tenant: "acme" });
  expect((await api("kim", "/inbox")).questions).toEqual([
    {
      ...run.waiting[0],
      ...{ runId: "C-1", workflow: "claim", role: "credit", question: `Pay ${SSN}?` },
      shown: { cents: "4500", filedOn: "2026-01-31T09:30:00.000Z", note: "Paid with [sensitive]", ssn: SSN },
    },
  ]);
  expect(run.waiting[0].shown).toMatchObject({ note: "Paid with [sensitive]", ssn: SSN });
  expect(await answer("kim", credit, { approved: true })).toEqual({ http: 200, ok: true });
  expect(await answer("olga", legal, { lawful: true })).toMatchObject({ waiting: [{ kind: "event" }] });
  expect(await api("olga", "/inbox")).toEqual({ http: 200, questions: [] });
  const event = { value: { tracking: "Z9" }, key: "hook-1" };
  const done = await api("olga", "/runs/C-1/events/shipped", event);
  expect(done.result).toEqual({ approved: true, approver: "kim", cents: "4500", card: "[sensitive]", tracking: "Z9" });
  expect([await api("olga", "/runs/C-1/events/shipped", event), await api("olga", "/runs/C-1")]).toEqual([done, done]);
  const rerun = await api("olga", "/runs/C-1/rerun", { id: "C-2", input: { cents: "1" } });
  expect(rerun).toMatchObject({ id: "C-2", rerunOf: "C-1", status: "waiting" });
  expect(await api("olga", "/runs/C-2/cancel", "")).toMatchObject({ status: "cancelled" });
});

test("tells a late reviewer what became of the question, and nothing else of the run", async () => {
  const { credit, legal, answer, clock, acme, api } = await withClaim();
  const both = await Promise.all(["lee", "lee"].map((name) => answer(name, legal, { lawful: true })));
  expect(both.toSorted((a, b) => a.http - b.http)).toEqual([
    { http: 200, ok: true },
    { http: 409, code: "not_waiting", message: "You have answered this question already. That answer stands." },
  ]);
  expect((await answer("olga", legal, { lawful: false })).message).toContain('first: "lee"');
  clock.ahead = 3 * DAY;
  expect((await api("kim", "/inbox")).questions).toEqual([]);
  const late = await answer("kim", credit, { approved: true });
  expect(late).toMatchObject({
    http: 409,
    message: expect.stringMatching(/^The deadline for this question passed at/),
  });
  await acme.runs(claim).resume("C-1");
  expect(await answer("kim", credit, { approved: true })).toEqual(late);
});

test("keeps the names of a changed workflow's steps from a reviewer", async () => {
  const address = await newAddress();
  const { credit } = await withClaim({ address });
  const { api } = await serve([asking("claim", { other: z.string() })], onTestFinished, { address });
  const body = { question: credit, value: { approved: true } };
  const message = "The run cannot go on from this answer now. Ask an operator to look at it.";
  expect(await api("kim", "/runs/C-1/answer", body)).toEqual({ http: 409, code: "workflow_changed", message });
  expect((await api("olga", "/runs/C-1/answer", body)).message).toContain("changed workflow");
});

test("gives each wrong call its status, and leaves the run as it was", async () => {
  const { api, run, credit } = await withClaim({ maxBodyBytes: 2000 });
  const chunked = new Blob(["x".repeat(3000)]).stream();
  for (const [http, code, ...request] of [
    [400, "bad_request", "/runs", `{"input": ${CARD}`],
    [400, "bad_request", "/runs", new Uint8Array([0x22, 0xff, 0x22])],
    [400, "bad_request", "/runs", { workflow: "claim", input: CLAIM, tenant: "globex" }],
    [400, "bad_request", "/runs/C-1/answer", { question: credit, value: { approved: true }, by: "kim" }],
    [400, "bad_request", "/runs/C-1/stream", undefined, { "last-event-id": "one" }],
    [404, "no_route", "/run"],
    [404, "not_found", "/runs/%E0"],
    [404, "not_found", "/runs", { workflow: "clam", input: {} }],
    [409, "id_taken", "/runs", { workflow: "claim", id: "C-1", input: { ...CLAIM, cents: "1" } }],
    [409, "not_waiting", "/runs/C-1/answer", { question: "credit", value: { approved: true } }],
    [413, "too_large", "/runs", chunked, {}, { duplex: "half" }],
    [422, "invalid_input", "/runs", { workflow: "claim", input: { ...CLAIM, cents: "lots" } }],
    [422, "invalid_input", "/runs/C-1/events/shiped", {}],
    [422, "invalid_input", "/runs?status=done"],
    [422, "invalid_input", "/runs?limit=501"],
    [422, "invalid_input", "/inbox?cursor=x"],
    [422, "invalid_answer", "/runs/C-1/answer", { question: credit, value: { approved: "yes" } }],
  ])
    expect(await api("olga", ...request)).toEqual({ http, code, message: expect.not.stringContaining("4111") });
  expect(await api("olga", "/runs/C-1")).toEqual(run);
});

test("puts each role on its questions, and shows one with no role to operators alone", async () => {
  const flows = [defineVerdicts(), asking("open", { ok: z.boolean() })];
  const { acme } = await serve(flows, onTestFinished, { address: await newAddress() });
  for (const flow of flows) await acme.runs(flow, { model: "offline" }).start(flow.sample);
  const seenBy = async (roles) =>
    (await acme.inbox({ roles })).questions.map(({ kind, role }) => `${kind} ${role}`).sort();
  expect(await seenBy(["credit"])).toEqual(["human *", "review credit", "tool credit"]);
  expect(await seenBy(["legal", "legal", "*"])).toEqual(["human *", "review legal"]);
  expect([await seenBy([]), await seenBy([""])]).toEqual([["human *"], ["human *"]]);
  expect(await seenBy(["operator"])).toEqual([
    "conflict undefined",
    "human *",
    "review credit",
    "review legal",
    "tool credit",
  ]);
  expect(await seenBy(undefined)).toEqual(await seenBy(["operator"]));
  expect(() => asking("wrong", {}, {}, { role: ["credit"] })).toThrow("Give the name of a role");
});

test("pages through the inbox oldest first, and through the runs by any filter", async () => {
  const flows = ["credit", "*", "legal"].map((role, at) => asking(`flow${at}`, { ok: z.boolean() }, {}, { role }));
  const { api, acme } = await serve(flows, onTestFinished, { address: await newAddress() });
  const ids = ["A_1", "A-2", "a%3", "B 4/5", "B-6", "B-7", "B-8"];
  for (const [at, id] of ids.entries()) await acme.runs(flows[at % 3]).start({}, { id });
  const pages = [];
  for (let cursor = ""; cursor !== undefined; ) {
    const page = await api("kim", `/inbox?limit=2&cursor=${cursor}`);
    pages.push(page.questions.map(({ runId }) => runId));
    cursor = page.cursor;
  }
  expect(pages).toEqual([["A_1", "A-2"], ["B 4/5", "B-6"], ["B-8"]]);
  await api("olga", "/runs/B%204%2F5/cancel", "");
  const list = async (query) => (await api("olga", `/runs?${query}`)).runs.map(({ id }) => id);
  expect(await list("workflow=flow0&status=waiting")).toEqual(["B-8", "A_1"]);
  expect([await list("search=a"), await list("search=_"), await list("search=%25")]).toEqual([
    ["a%3", "A-2", "A_1"],
    ["A_1"],
    ["a%3"],
  ]);
  expect(await list(`limit=1&cursor=${(await api("olga", "/runs?limit=2")).cursor}`)).toEqual(["B-6"]);
});

test("queues a call that does not wait, resumes a failure, and gives each tenant its context", async () => {
  const run = vi.fn().mockRejectedValueOnce(new Error("The bank is down")).mockResolvedValue({ done: true });
  const { api } = await serve([running("pay", run)], onTestFinished, {
    address: await newAddress(),
    context: async (tenant) => ({ tenant }),
  });
  expect(await api("gil", "/runs", { workflow: "pay", id: "P", wait: false })).toMatchObject({ status: "queued" });
  expect(await api("gil", "/runs/P/resume", "")).toMatchObject({ http: 200, error: { code: "step_failed" } });
  expect((await api("gil", "/runs/P/resume", {})).result).toEqual({ done: true });
  expect(run.mock.calls[0][1].context).toEqual({ tenant: "globex" });
});

test("lists a run's effects, takes rerun's options, and refuses a rollback with nothing to undo", async () => {
  const [shop, idle] = [defineShop(), running("idle", () => ({ done: true }))];
  const { api, send, acme } = await serve([shop, idle], onTestFinished, { address: await newAddress() });
  const earlier = defineShop([], () => ({ price: 900 }));
  await acme.runs(earlier, { model: "offline" }).start({}, { id: "A" });
  const effects = await (await send("olga", "/api/runs/A/effects")).json();
  expect([effects.map(({ tool, undoable }) => [tool, undoable]), effects]).toEqual([
    [
      [undefined, true],
      ["refund", true],
      ["mail", false],
    ],
    await acme.runs(shop).effects("A"),
  ]);
  expect(await api("olga", "/runs/A/rerun", {})).toMatchObject({ http: 422 });
  await api("olga", "/runs/A/rerun", { id: "B", reuse: ["quote"], keepOriginal: true });
  await api("olga", "/runs/A/rerun", { id: "C", reuse: true });
  expect(await api("olga", "/runs/A")).toMatchObject({ status: "cancelled", replacedBy: "C" });
  await api("olga", "/runs", { workflow: "idle", id: "I" });
  expect(await api("olga", "/runs/I/rollback", {})).toMatchObject({ http: 422 });
  expect(await (await send("olga", "/runs/I/rollback")).text()).not.toContain("Roll back this run");
});

test("streams a run's masked audit as it grows, and goes on from Last-Event-ID", async () => {
  const { send, acme, credit, answer } = await withClaim();
  const streamed = (await send("olga", "/api/runs/C-1/stream")).text();
  await answer("kim", credit, { approved: true });
  await acme.cancel("C-1");
  const audit = await (await send("olga", "/api/runs/C-1/audit")).json();
  expect(parseEvents(await streamed)).toEqual(audit.map((entry) => ({ id: entry.seq, ...entry })));
  expect([audit.at(-1).kind, audit[0].input.cents]).toEqual(["end", "4500"]);
  expect(await streamed).not.toMatch(new RegExp(`${CARD}|${SSN}`));
  const rest = await send("olga", "/api/runs/C-1/stream", undefined, { "last-event-id": "2" });
  expect(parseEvents(await rest.text())).toEqual(parseEvents(await streamed).slice(2));
});

test("limits a tenant's open streams, and frees the place of one that hangs up", async () => {
  const { send, api } = await withClaim({ maxStreams: 2 });
  const open = (init?) => send("olga", "/api/runs/C-1/stream", undefined, {}, init);
  const caller = new AbortController();
  const [head, first] = [await open({ method: "HEAD" }), await open(), await open({ signal: caller.signal })];
  expect([head.status, await api("olga", "/runs/C-1/stream")]).toMatchObject([
    200,
    { http: 429, code: "too_many_streams" },
  ]);
  await first.body.cancel();
  caller.abort();
  expect([(await open()).status, (await open()).status, (await open()).status]).toEqual([200, 200, 429]);
});

test("describes every route and each workflow's schemas, with references that all resolve", async () => {
  const tree = z.object({ name: z.string(), children: z.lazy(() => z.array(tree)) });
  const state = defineState({ tree: fact(tree) });
  const flow = [state.step("look", { reads: ["tree"], writes: [], run: () => {} })];
  const trees = workflow({ name: "the trees", state, input: ["tree"], result: [], flow });
  const { api } = await serve([claim, trees], onTestFinished, { address: await newAddress() });
  const document = await api("nora", "/openapi.json");
  expect(Object.keys(document.paths)).toEqual(expect.arrayContaining(["/api/inbox", "/api/runs/{id}/events/{name}"]));
  expect(document.components.schemas["claim.input"].properties.filedOn).toEqual({
    type: "string",
    format: "date-time",
  });
  expect(document.components.schemas["claim.event.shipped"].required).toEqual(["tracking"]);
  const references = Array.from(JSON.stringify(document).matchAll(/"\$ref":"#\/(.*?)"/g), ([, path]) => path);
  expect(references.some((path) => path.includes("$defs"))).toBe(true);
  expect(references.filter((path) => !path.split("/").reduce((part, key) => part?.[key], document))).toEqual([]);
});
