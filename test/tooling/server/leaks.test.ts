// What must not outlive a user's access, or show before it is known to be sensitive.
import { readFileSync } from "node:fs";
import { expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { renderReport } from "../../../src/tooling/insight/report/report.js";
import { authenticateTokens } from "../../../src/tooling/server/index.js";
import { newAddress } from "../../support/databases.js";
import { calls, fails, mockOpenAI } from "../../support/mock-openai.js";
import { CLAIM, claim, defineWire, IBAN, serve, tokenOf, USERS } from "./workflows.js";

const getInbox = async ({ send }, cookie) => (await send(undefined, "/api/inbox", undefined, { cookie })).status;

test("a session holds on every server of a database, and signing out ends it on all", async () => {
  const address = await newAddress();
  const [one, other] = [
    await serve([claim], onTestFinished, { address }),
    await serve([claim], onTestFinished, { address }),
  ];
  const [copied, elsewhere] = [await one.signIn("kim"), await one.signIn("kim")];
  const secret = copied.split("=")[1];
  expect([copied.includes(tokenOf("kim")), await getInbox(other, copied)]).toEqual([false, 200]);
  const asBearer = await one.send(undefined, "/api/inbox", undefined, { authorization: `Bearer ${secret}` });
  expect([asBearer.status, await getInbox(one, `baton_session=${tokenOf("kim")}`)]).toEqual([401, 401]);
  await one.send(undefined, "/sign-out", "", { cookie: copied });
  expect([await getInbox(one, copied), await getInbox(other, copied), await getInbox(other, elsewhere)]).toEqual([
    401, 401, 200,
  ]);
  other.clock.ahead = 12 * 3_600_000;
  expect(await getInbox(other, elsewhere)).toBe(401);
});

test("a session outlives a restart but not its token, and the database holds neither", async () => {
  const address = await newAddress();
  const before = await serve([claim], onTestFinished, { address });
  const [kim, lee] = [await before.signIn("kim"), await before.signIn("lee")];
  await before.db.close();
  if (!address.startsWith("postgres"))
    expect(readFileSync(address, "latin1")).not.toMatch(new RegExp(`${tokenOf("kim")}|${kim.split("=")[1]}`));
  const authenticate = authenticateTokens({ [tokenOf("kim")]: USERS.kim });
  const after = await serve([claim], onTestFinished, { address, authenticate });
  expect([await getInbox(after, kim), await getInbox(after, lee)]).toEqual([200, 401]);
});

async function openStream(options, getHeaders = async (_) => ({})) {
  const server = await serve([claim], onTestFinished, { address: await newAddress(), maxStreams: 1, ...options });
  await server.acme.runs(claim).start(CLAIM, { id: "C" });
  const headers = { ...(await getHeaders(server)), "last-event-id": String((await server.acme.audit("C")).length) };
  vi.useFakeTimers({ toFake: ["setInterval", "clearInterval"] });
  onTestFinished(() => void vi.useRealTimers());
  const text = (await server.send(undefined, "/api/runs/C/stream", undefined, headers)).text();
  return { ...server, headers, text };
}

test.for([
  ["is gone", undefined, "unauthorized"],
  ["is no longer an operator", USERS.kim, "forbidden"],
  ["has moved to another tenant", USERS.gil, "forbidden"],
])("a stream ends within 15 s when its user %s", async ([, later, code]) => {
  let user = USERS.olga;
  const { text } = await openStream({ authenticate: () => user });
  await vi.advanceTimersByTimeAsync(30_000);
  user = later;
  await vi.advanceTimersByTimeAsync(15_000);
  expect(await text).toMatch(new RegExp(`^(: open\\n\\n){2,}event: error\\ndata: {"code":"${code}".*\\n\\n$`));
});

test("a stream ends when its session does, and frees its place", async () => {
  const { text, send, headers } = await openStream({}, async ({ signIn }) => ({ cookie: await signIn("olga") }));
  await send(undefined, "/sign-out", "", headers);
  await vi.advanceTimersByTimeAsync(15_000);
  expect(await text).toContain('"code":"unauthorized"');
  const next = await send("olga", "/api/runs/C/stream");
  expect(next.status).toBe(200);
  await next.body.cancel();
});

async function startWire(options?, settings?) {
  const flow = defineWire(options);
  const server = await serve([flow], onTestFinished, { address: await newAddress(), ...settings });
  const started = await server.api("olga", "/runs", { workflow: "wire", id: "W" });
  const question = started.waiting[0].id;
  const answer = (value) => server.api("olga", "/runs/W/answer", { question, value });
  /** The places that show the IBAN. */
  async function findLeaks() {
    const paths = ["/api/inbox", "/api/runs", "/api/runs/W", "/api/runs/W/audit", "/api/runs/W/audit?limit=9"];
    const texts = {};
    for (const path of [...paths, "/inbox", `/inbox/W/${question}`, "/runs/W", "/runs/W?why=iban"])
      texts[path] = await (await server.send("olga", path)).text();
    const [run, entries] = [await server.acme.get("W"), await server.acme.audit("W")];
    texts.report = await renderReport({ run, entries, verdict: await server.acme.verify("W") });
    return Object.keys(texts).filter((place) => texts[place].includes(IBAN));
  }
  return { ...server, started, answer, findLeaks };
}

test.for(["rules", "a model"])("withholds the calls that %s made before writing a sensitive field", async (by) => {
  if (by === "a model") await mockOpenAI(calls(["wire", { to: IBAN, amount: 240, on: "2026-05-01" }]), fails(400));
  const { started, answer, findLeaks, send, acme } = await startWire({}, by === "rules" ? {} : { model: undefined });
  expect(started.waiting[0].shown).toEqual({
    tool: "wire",
    args: { to: "[sensitive]", amount: 240, on: "[sensitive]" },
  });
  const streamed = (await send("olga", "/api/runs/W/stream")).text();
  expect([JSON.stringify(await acme.audit("W")).includes(IBAN), await findLeaks()]).toEqual([true, []]);
  await answer({ action: "reject", reason: `Never pay ${IBAN}.` });
  await acme.cancel("W");
  expect([await findLeaks(), (await streamed).includes(IBAN)]).toEqual([[], false]);
});

test("an edit keeps the withheld arguments, and the call shows once its secret is known", async () => {
  const pay = vi.fn(() => "sent");
  const { answer, send } = await startWire({ pay });
  await answer({ action: "edit", args: { amount: 50 } });
  expect(pay.mock.calls).toEqual([[{ to: IBAN, amount: 50, on: "2026-05-01" }]]);
  const audit = await (await send("olga", "/api/runs/W/audit")).json();
  expect(audit.find(({ tool }) => tool === "wire").input).toEqual({ to: "[sensitive]", amount: 50, on: "2026-05-01" });
});

test("masks the value in the error of an agent that fails before it writes it", async () => {
  const offline = async (_, { callTool }) => {
    await callTool("wire", { to: IBAN, amount: 240, on: "2026-05-01" });
    throw new Error(`${IBAN} is closed`);
  };
  const { answer, findLeaks } = await startWire({ offline });
  expect((await answer({ action: "accept" })).error.message).toContain("[sensitive] is closed");
  expect(await findLeaks()).toEqual([]);
});

test("shows an approver no number that the field could be, and all that allowSensitive lists", async () => {
  const numeric = await startWire({ iban: z.union([z.string(), z.number()]) });
  expect(numeric.started.waiting[0].shown.args.amount).toBe("[sensitive]");
  const { api, send } = await startWire({ allowSensitive: ["iban"] });
  expect((await api("kim", "/inbox")).questions[0].shown.args).toEqual({ to: IBAN, amount: 240, on: "2026-05-01" });
  expect(await (await send("olga", "/api/runs/W/audit")).text()).not.toContain(IBAN);
});
