import { join } from "node:path";
import { expect, test } from "vitest";
import { decode, encode } from "../../../src/core/values/codec.js";
import { conversation, handoff, redactAudit } from "../../../src/index.js";
import { renderReport } from "../../../src/tooling/insight/report/report.js";
import { helpDesk, reply } from "../../support/chat.js";
import { directly } from "../../support/database-file.js";
import { tempDir } from "../../support/files.js";
import { calls, mockOpenAI, says } from "../../support/mock-openai.js";
import { runsOf, thrownBy } from "../../support/runs.js";

const TABLES = ["values", "audit", "checkpoints", "writes", "waits", "runs"];
const dump = (file) =>
  directly(file, (db) => JSON.stringify(TABLES.map((name) => db.prepare(`SELECT * FROM baton_${name}`).all())));

const refunding = (amount) => ({
  offline: async ({ messages }, ctx) => {
    await ctx.callTool("refund", { amount });
    return handoff({ reply: `Reply ${messages.length}. ${"Some more words. ".repeat(10)}` });
  },
});

test("stores each message once, so ten times the turns take at most twelve times the bytes", async () => {
  const file = join(tempDir(), "runs.db");
  const runs = await runsOf(helpDesk(refunding(1)).flow, undefined, file);
  let run = await runs.start({ messages: "Hello" });
  const sizes = [];
  for (let turn = 2; turn <= 40; turn += 1) {
    run = await reply(runs, run, { done: false, message: `Question ${turn}` });
    if (turn === 4 || turn === 40) sizes.push(dump(file).length);
  }
  expect(sizes[1] / sizes[0]).toBeLessThanOrEqual(12);
  expect(dump(file).split("Reply 5.")).toHaveLength(2);
  expect(await runs.verify(run.id)).toMatchObject({ ok: true });
});

test("reads back a list of messages of any length", () => {
  const messages = [];
  for (let at = 0; at < 70; at += 1) {
    messages.push({ role: "user", content: "x".repeat(at * 20), ...(at % 7 === 0 && { sent: new Date(at), $: 1 }) });
    const parts = new Map();
    expect(decode(encode(messages, { parts }), { parts })).toEqual(messages);
  }
});

test("keeps a sensitive conversation from steps that may not see it, and masks it with its tool calls", async () => {
  const messages = conversation({ sensitive: true });
  expect((await thrownBy(() => helpDesk({}, { messages }))).message).toMatch(/sensitive field "messages"/);

  await mockOpenAI(says("Is it the clinic?"), calls(["refund", { amount: 73 }]), calls(["refund", { amount: 4711 }]));
  const allowed = { allowSensitive: ["messages"] };
  const runs = await runsOf(helpDesk(allowed, { messages, person: allowed }).flow);
  const first = await runs.start({ messages: "A user's therapy bill" });
  expect(first.waiting[0].shown.messages).toHaveLength(2);
  const run = await reply(runs, first, { done: false, message: "Z" });
  const audit = redactAudit(await runs.audit(run.id));
  const values = JSON.stringify(audit.map(({ input, output }) => [input, output]));
  for (const secret of ["therapy", "clinic", '"Z"', ":73", "refund-1", "4711"]) expect(values).not.toContain(secret);
  expect(audit.find(({ kind }) => kind === "answer").question).toBe("Your reply");
});

test("reports a conversation as one, with its calls and who approved them", async () => {
  const runs = await runsOf(helpDesk(refunding(500)).flow);
  let run = await runs.start({ messages: "<script>Refund</script>" });
  for (const verdict of [
    { action: "accept" },
    { action: "edit", args: { amount: 9 } },
    { action: "reject", reason: "No." },
  ])
    run = await reply(runs, await reply(runs, run, verdict, { by: "kim" }), { done: false, message: "Again" });
  const page = await renderReport({ run, entries: await runs.audit(run.id), verdict: await runs.verify(run.id) });
  const [section] = page.match(/<section id="conversation">.*?<\/section>/s);
  expect(section).toMatch(
    /&lt;script&gt;Refund.*approved by kim.*refund-1.*Reply 1\..*Again.*edited by kim.*rejected by kim.*waits for approval/s,
  );
  expect(page.split("Reply 1.")).toHaveLength(2);
});
