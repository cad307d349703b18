// The console's forms, as a browser with no script posts them.
import { expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { defineState, fact, file, handoff, output, workflow } from "../../../src/index.js";
import { asking, CARD, CLAIM, claim, defineVerdicts, running, serve } from "./workflows.js";

async function open(flow, kind = "human") {
  const server = await serve([flow], onTestFinished);
  const { waiting } = await server.acme.runs(flow, { model: "offline" }).start(flow.sample, { id: "R" });
  const path = `/inbox/R/${waiting.find((question) => question.kind === kind && question.role !== "legal").id}`;
  const post = async (fields) => {
    const response = await server.send("olga", path, new URLSearchParams({ action: "answer", ...fields }));
    return { status: response.status, fault: /class="fault">(.*?)</.exec(await response.text())?.[1] };
  };
  return { ...server, path, post };
}

const tree = z.object({ children: z.lazy(() => z.array(tree)) });

test.for([
  ["a number with spaces around it", z.number(), " +1.5e3 ", 1500],
  ["full-width digits and a typeset minus", z.number(), "−１２", -12],
  ["one line and the Enter that was meant to send it", z.string(), "A-1002\r\n", "A-1002"],
  [
    "a large integer in JSON",
    z.record(z.string(), z.bigint()),
    '{ "id": 1234567890123456789 }',
    { id: 1234567890123456789n },
  ],
  ["Windows line ends", z.string(), "a\r\nb", "a\nb"],
  ["a blank that may be null", z.number().nullable(), "", null],
  ["a blank with a default", z.number().default(3), "", 3],
  ["a number among choices", z.union([z.literal(1), z.literal(2)]), "2", 2],
  ["a day", z.iso.date(), "2026-02-28", "2026-02-28"],
  [
    "text where a record would do too",
    z.union([z.string(), z.record(z.string(), z.number())]),
    "{ so to speak",
    "{ so to speak",
  ],
  ["a record where text would do too", z.union([z.string(), z.record(z.string(), z.number())]), '{ "a": 1 }', { a: 1 }],
  ["a Map as JSON", z.map(z.string(), z.date()), '[["a", "2026-01-01"]]', new Map([["a", new Date("2026-01-01")]])],
  ["a schema that holds itself", tree, "", { children: [] }],
])("reads %s", async ([, schema, typed, value]) => {
  const { post, acme } = await open(asking("one", { it: schema }));
  expect(await post({ "value.it": typed })).toEqual({ status: 303 });
  expect((await acme.get("R")).result).toEqual({ it: value });
});

test.for([
  [z.number(), "0x10", "Enter a number, such as 1500 or 2.5."],
  [z.number(), "9007199254740993", "This number is too large to be kept exactly."],
  [z.number(), "1234567890123456789.0", "This number is too large to be kept exactly."],
  [z.record(z.string(), z.number()), '{ "id": 1234567890123456789 }', expect.stringContaining("exact")],
  [z.int(), "1.5", "Enter a whole number."],
  [z.number().positive(), "0", "Too small: it must be above 0."],
  [z.string().max(2), "abc", "It must have at most 2 characters."],
  [z.string().refine((text) => text === "yes", "Type yes."), "no", "Type yes."],
  [z.boolean(), "", "Choose one."],
  [z.date(), "", "Enter a date."],
])("marks a wrong field in plain words (%#)", async ([schema, typed, fault]) => {
  const { post } = await open(asking("one", { it: schema }));
  expect(await post({ "value.it": typed })).toEqual({ status: 422, fault });
});

test("refuses an edit that would write a mask over the real value", async () => {
  const { post, send, path } = await open(defineVerdicts(), "review");
  expect(await (await send("kim", path)).text()).not.toContain(CARD);
  const edit = { action: "edit", "value.title": "Tides", "value.words": "40", "value.copy": "On [sensitive]!" };
  expect(await post(edit)).toEqual({ status: 422, fault: expect.stringContaining("Part of this is masked") });
});

test("an edit removes an optional argument that was emptied, and marks a required one", async () => {
  const paid = [];
  const { post } = await open(defineVerdicts(paid, { fee: 5 }), "tool");
  const edit = { action: "edit", "value.amount": "500", "value.payee": "Ana", "value.fee": "" };
  expect(await post({ ...edit, "value.amount": "" })).toMatchObject({ status: 422 });
  await post(edit);
  await vi.waitFor(() => expect(paid).toStrictEqual([{ amount: 500, payee: "Ana" }]), 30_000);
});

test("refuses a form of countless inputs before it builds them", async () => {
  const { send, path } = await open(asking("one", { it: z.string() }));
  const headers = { "content-type": "application/x-www-form-urlencoded" };
  expect((await send("olga", path, "a&".repeat(300_000), headers)).status).toBe(413);
});

test("accepts a draft whose file is larger than a form may be", async () => {
  const state = defineState({ scan: fact(file()) });
  const scan = { mimeType: "application/pdf", data: new Uint8Array(5000) };
  const run = () => handoff({ status: "needs_review", reason: "Check it.", output: { scan } });
  const flow = workflow({
    name: "scan",
    state,
    input: [],
    result: ["scan"],
    flow: [state.step("s", { writes: ["scan"], run })],
  });
  const { send, acme } = await serve([flow], onTestFinished, { maxBodyBytes: 2000 });
  const path = `/inbox/R/${(await acme.runs(flow).start({}, { id: "R" })).waiting[0].id}`;
  const [, carried] = /name="value.scan" value="(.*?)"/.exec(await (await send("olga", path)).text());
  await send("olga", path, new URLSearchParams({ action: "edit", "value.scan": carried }));
  expect((await acme.get("R")).result).toEqual({ scan });
});

test("offers an event for as long as a loop may come round to it", async () => {
  const state = defineState({ n: output(z.number()), done: output(z.boolean()), ok: fact(z.boolean()) });
  const round = [state.event("ping", { writes: ["n"] }), state.human("more", { writes: ["done"], question: "Done?" })];
  const loop = state.repeat("loop", { flow: round, reads: ["done"], until: ({ done }) => done, max: 5 });
  const last = state.human("last", { writes: ["ok"], question: "OK?" });
  const flow = workflow({ name: "pings", state, input: [], result: ["ok"], flow: [loop, last] });
  const { send, acme } = await serve([flow], onTestFinished);
  const runs = acme.runs(flow);
  const read = async () => (await (await send("olga", "/runs/R")).text()).match(/Send ping|not taken yet|never taken/g);
  await runs.start({}, { id: "R" });
  for (const n of [1, 2]) await runs.send("R", "ping", { n });
  expect(await read()).toEqual(["Send ping", "not taken yet"]);
  await runs.answer("R", "loop[0]/more", { done: true });
  expect(await read()).toEqual(["never taken"]);
  expect((await send("olga", "/runs/R/events/ping", new URLSearchParams({ "value.n": "3" }))).status).toBe(409);
});

test("gives a shown file that is no picture as a download", async () => {
  const page = { mimeType: "text/html", data: Buffer.from("<h1>Hi</h1>"), name: 'a"\nb.html' };
  const { send, path } = await open(asking("one", {}, { page }));
  const response = await send("nora", `${path}/files/0`);
  expect([
    await response.text(),
    response.headers.get("content-type"),
    response.headers.get("content-disposition"),
  ]).toEqual(["<h1>Hi</h1>", "application/octet-stream", "attachment; filename*=UTF-8''a%22%0Ab.html"]);
});

test("does no harm when a start, an event or an answer is sent twice at once", async () => {
  const work = vi.fn(async () => ({ done: true }));
  const { send, acme } = await serve([running("pay", work), claim], onTestFinished);
  async function sendTwice(path, fields = {}) {
    const page = await (await send("olga", path)).text();
    const carried = Array.from(page.matchAll(/ name="(id|key|action)" value="(.*?)"/g), ([, name, value]) => [
      name,
      value,
    ]);
    const post = () => send("olga", path, new URLSearchParams([...carried, ...Object.entries(fields)]));
    return (await Promise.all([post(), post()])).map(({ status }) => status).sort();
  }
  expect(await sendTwice("/workflows/pay/start")).toEqual([303, 303]);
  await vi.waitFor(async () => expect((await acme.list()).runs).toMatchObject([{ status: "completed" }]), 60_000);
  expect(work).toHaveBeenCalledOnce();

  const { waiting } = await acme.runs(claim).start(CLAIM, { id: "C" });
  expect(await sendTwice("/runs/C/events/shipped", { "value.tracking": "Z9" })).toEqual([303, 303]);
  expect(await sendTwice(`/inbox/C/${waiting[0].id}`, { "value.approved": "true" })).toEqual([303, 409]);
  const kinds = (await acme.audit("C")).map(({ kind }) => kind);
  expect(kinds.filter((kind) => kind === "event" || kind === "answer")).toEqual(["event", "answer"]);
});

test("reaches the questions and events of a called workflow", async () => {
  const state = defineState({ ok: fact(z.boolean()), code: fact(z.number()) });
  const flow = [
    state.human("ask", { writes: ["ok"], question: "OK?", role: "credit" }),
    state.event("paid", { writes: ["code"] }),
  ];
  const child = workflow({ name: "child", state, input: [], result: ["code"], flow });
  const outer = defineState({ got: fact(z.number()) });
  const call = outer.call("kyc", { workflow: child, input: {}, result: { got: "code" } });
  const parent = workflow({ name: "parent", state: outer, input: [], result: ["got"], flow: [call], sample: {} });
  const { post, send, api } = await open(parent);
  expect((await api("kim", "/inbox")).questions).toMatchObject([{ step: "kyc/ask", workflow: "parent" }]);
  await post({ "value.ok": "true" });
  expect(await (await send("olga", "/workflows/parent")).text()).toContain("<code>kyc/ask</code>");
  expect(await (await send("olga", "/runs/R/events/kyc%2Fpaid")).text()).toContain('name="value.code"');
  expect((await api("olga", "/runs/R/events/kyc/paid", { value: { code: 7 } })).result).toEqual({ got: 7 });
});
