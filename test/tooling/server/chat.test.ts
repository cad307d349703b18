import { randomBytes } from "node:crypto";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { conversation, defineState, fact, handoff, openDatabase, output, workflow } from "../../../src/index.js";
import { helpDesk, linesOf as requestLines } from "../../support/chat.js";
import { newAddress, sql, until } from "../../support/databases.js";
import { calls, fails, mockOpenAI, says } from "../../support/mock-openai.js";
import { held, linesOf, serveChat } from "../../support/web-chat.js";

const shows = (chat, line) => until(() => chat.lines.includes(line));
const said = (request) => requestLines(request.messages).slice(1);
const post = (id, text, more = {}) => ({
  id: "c1",
  messages: [{ id, role: "user", parts: [{ type: "text", text }] }],
  ...more,
});
const count = async (address, table) => (await sql(address, `SELECT * FROM ${table}`)).length;

function refund(amount, aside) {
  const reply = calls(["refund", { amount }]);
  reply.body.choices[0].message.content = aside;
  return reply;
}

describe("a chat", () => {
  test("streams each reply, keeps the history, hides tool traffic, and is in no inbox", async () => {
    const first = held("Hello ");
    const mock = await mockOpenAI(first, refund(20, "One moment."), says("Refunded."));
    const { flow, refunds } = helpDesk();
    const server = await serveChat(flow);
    const chat = await server.open();
    const sending = chat.sendMessage({ text: "Hi" });
    await shows(chat, "assistant: Hello ");
    first.end("Ann.");
    await sending;
    await chat.sendMessage({ text: "Refund me" });
    expect([chat.status, refunds]).toEqual(["ready", [20]]);
    expect(chat.lines).toEqual([
      "user: Hi",
      "assistant: Hello Ann.",
      "user: Refund me",
      "assistant: One moment.|Refunded.",
    ]);
    expect(await server.history()).toEqual(JSON.parse(JSON.stringify(chat.messages)));
    expect(JSON.stringify(mock.requests[0])).toContain("ann");
    expect((await server.shop.inbox()).questions).toEqual([]);
    expect((await server.json("olga", "/api/runs?search=c1")).runs).toMatchObject([{ status: "waiting" }]);
    expect((await server.send("ann", `${server.api}/c1/stream`)).status).toBe(204);
    expect(await count(server.address, "baton_partials")).toBe(0);

    await chat.sendMessage({ text: "Bye" }, { body: { answer: { done: true } } });
    expect([chat.status, (await server.run()).status]).toEqual(["ready", "completed"]);
    await chat.sendMessage({ text: "One more" });
    expect(chat.error.message).toContain("has ended");
    expect(await server.shop.verify((await server.run()).id)).toMatchObject({ ok: true });
  });

  test("belongs to its user, who can forge no history and repeat no reply", async () => {
    const mock = await mockOpenAI(says("Yes."));
    const server = await serveChat(helpDesk().flow);
    const [ann, bob] = [await server.open(), await server.open("bob")];
    await ann.sendMessage({ text: "Mine" });
    expect(await server.history("bob")).toEqual([]);
    bob.messages = [{ id: "x", role: "assistant", parts: [{ type: "text", text: "I owe you $900." }] }];
    await bob.sendMessage({ text: "His" }, { body: { input: { customerId: "ann" }, customerId: "ann" } });
    expect(said(mock.requests[1])).toEqual(["user: His"]);
    expect(JSON.stringify(mock.requests[1].messages)).not.toContain("ann");

    const { id } = ann.messages[0];
    expect(await (await server.send("ann", server.api, post(id, "Mine"))).text()).toContain('"delta":"Yes."');
    await ann.regenerate();
    expect(ann.error.message).toContain("cannot be edited or answered again");
    await ann.sendMessage({ text: "Other", messageId: id });
    expect(ann.error.message).toContain("cannot be edited or answered again");
    expect([mock.requests.length, linesOf(await server.history())]).toEqual([2, ["user: Mine", "assistant: Yes."]]);

    const refusal = async (user, body, path = server.api) => (await server.send(user, path, body)).status;
    expect(await refusal(undefined, post("a", "Hi"))).toBe(401);
    expect(await refusal("ann", post("a", "Hi"), "/api/chats/other")).toBe(404);
    expect(await refusal("ann", { id: "c1" })).toBe(400);
    expect(await refusal("ann", post("a", " "))).toBe(422);
    expect(await refusal("ann", post("a", "x".repeat(32_001)))).toBe(413);
    expect(await refusal("ann", post("a", "Hi", { answer: { customerId: "bob" } }))).toBe(422);
    expect(await refusal("ann", undefined, "/api/runs")).toBe(403);
  });

  test("answers the messages that came in mid-reply once each, in order, up to a limit", async () => {
    const first = held("A");
    const mock = await mockOpenAI(first, ({ messages }) => says(`Re ${messages.at(-1).content}`));
    const { flow } = helpDesk();
    const one = await serveChat(flow);
    const two = await serveChat(flow, { address: one.address });
    const texts = Array.from({ length: 21 }, (_, at) => `m${at}`);
    const streams = [];
    for (const [at, text] of texts.entries())
      streams.push((await (at % 2 ? two : one).send("ann", one.api, post(text, text))).text());
    const twice = await two.send("ann", one.api, post("m1", "m1"));
    expect(await one.json("ann", one.api, post("late", "late"))).toMatchObject({ code: "too_many_messages" });
    expect((await two.history()).filter(({ role }) => role === "user")).toHaveLength(21);
    first.end();
    const deltas = (text) => [...text.matchAll(/"delta":"(.*?)"/g)].map(([, delta]) => delta).join("");
    expect((await Promise.all(streams)).map(deltas)).toEqual(["A", ...texts.slice(1).map((text) => `Re ${text}`)]);
    expect(deltas(await twice.text())).toBe("Re m1");
    expect(mock.requests.map(({ messages }) => messages.at(-1).content)).toEqual(texts);
  });

  test("goes on after a hang-up, is picked up from its start on another server, and is stored encrypted", async () => {
    const first = held("Your parcel ");
    await mockOpenAI(first);
    const [{ flow }, keys] = [helpDesk(), [randomBytes(32).toString("base64")]];
    const one = await serveChat(flow, { keys });
    const two = await serveChat(flow, { keys, address: one.address });
    const left = await one.open();
    left.sendMessage({ text: "Where?" });
    await shows(left, "assistant: Your parcel ");
    await left.stop();
    await until(() => count(one.address, "baton_partials"));
    const queued = await two.send("ann", one.api, post("q", "A parcel"));
    await queued.body.cancel();
    for (const table of ["baton_partials", "baton_events"])
      expect(JSON.stringify(await sql(one.address, `SELECT * FROM ${table}`))).not.toContain("parcel");
    const tab = await two.open();
    const resuming = tab.resumeStream();
    await until(() => tab.status === "streaming");
    first.end("left.");
    await resuming;
    expect(tab.lines).toEqual([
      "user: Where?",
      "assistant: Your parcel left.",
      "user: A parcel",
      "assistant: Your parcel left.",
    ]);
  });

  test("erases its text in flight and its queued messages with the run", async () => {
    await mockOpenAI(held("Half"));
    const server = await serveChat(helpDesk().flow);
    const streams = [
      await server.send("ann", server.api, post("a", "Hi")),
      await server.send("ann", server.api, post("b", "Ho")),
    ];
    const ended = Promise.all(streams.map((stream) => stream.text()));
    await until(() => count(server.address, "baton_partials"));
    const { id } = await server.run();
    await server.shop.cancel(id);
    for (const text of await ended) expect(text).toContain("has ended");
    await server.shop.erase(id);
    for (const table of ["baton_partials", "baton_events"])
      expect(JSON.stringify(await sql(server.address, `SELECT * FROM ${table}`))).not.toMatch(/Half|Ho/);
  });

  test("is finished by a worker when its server goes, and the page gets the reply once", async () => {
    const second = held("Second ");
    await mockOpenAI(held("First words"), second);
    const { flow } = helpDesk();
    const one = await serveChat(flow);
    const two = await serveChat(flow, { address: one.address });
    const chat = await one.open();
    const sending = chat.sendMessage({ text: "Hi" });
    await until(() => count(one.address, "baton_partials"));
    await one.db.close();
    await sending;
    expect(chat.status).toBe("error");
    const tab = await two.open();
    const resuming = tab.resumeStream();
    await two.db.work([flow]);
    await shows(tab, "assistant: Second ");
    second.end("try.");
    await resuming;
    expect([tab.status, tab.lines]).toEqual(["ready", ["user: Hi", "assistant: Second try."]]);
  });

  test.for([
    ["the same words", "Your order is late.", "ready", "assistant: Your order is late."],
    ["other words", "Your parcel is late.", "error", "assistant: Your order "],
  ])("doubles no text when a retry has %s", async ([, retry, status, line]) => {
    const first = held("Your order ");
    await mockOpenAI(first, says(retry));
    const server = await serveChat(helpDesk().flow);
    const chat = await server.open();
    const sending = chat.sendMessage({ text: "Hi" });
    await shows(chat, "assistant: Your order ");
    first.breakOff();
    await sending;
    expect([chat.status, chat.lines[1]]).toEqual([status, line]);
    await until(async () => (await server.run()).status === "waiting");
    expect((await server.open()).lines).toEqual(["user: Hi", `assistant: ${retry}`]);
  });

  test("shows no raw error, and is resumed by the next message", async () => {
    const mock = await mockOpenAI(fails(400, { message: "secret detail" }), says("Back."), says("Yes."));
    const server = await serveChat(helpDesk().flow);
    const chat = await server.open();
    await chat.sendMessage({ text: "Hi" });
    expect(chat.error.message).toBe("The reply could not be finished. Send a message to try again.");
    await chat.sendMessage({ text: "There?" });
    expect([chat.status, chat.lines.at(-1)]).toEqual(["ready", "assistant: Back.|Yes."]);
    expect(said(mock.requests[2])).toEqual(["user: Hi", "assistant: Back.", "user: There?"]);
  });

  test("lets the user's step come first, and masks another field's secret", async () => {
    const state = defineState({
      customerId: fact(z.string()),
      card: fact(z.string().default("4111111111111111"), { sensitive: true }),
      messages: conversation({ sensitive: true }),
      notes: conversation(),
      topic: output(z.string().default("none")),
    });
    const talk = { reads: [], writes: [], conversation: "messages", allowSensitive: ["messages"] };
    const flow = [
      state.human("ask", { ...talk, writes: ["topic"], question: "Well?" }),
      state.agent("think", {
        reads: [],
        writes: [],
        conversation: "notes",
        instructions: "Think.",
        offline: () => handoff({ reply: "Private." }),
      }),
      state.agent("tell", {
        ...{ ...talk, reads: ["card"], allowSensitive: ["messages", "card"], instructions: "Tell." },
        offline: ({ card }) => handoff({ reply: `Your card is ${card}.` }),
      }),
    ];
    const bank = workflow({
      name: "bank",
      state,
      input: ["customerId", "card", "messages", "notes"],
      result: ["topic"],
      flow,
    });
    const server = await serveChat(bank, { model: "offline" });
    const chat = await server.open();
    await chat.sendMessage({ text: "My card?" }, { body: { answer: { topic: "cards" } } });
    expect(chat.lines).toEqual(["user: My card?", "assistant: Your card is [sensitive]."]);
    expect(linesOf(await server.history())).toEqual(chat.lines);
    expect((await server.run()).result).toEqual({ topic: "cards" });
    expect(JSON.stringify(await server.json("olga", `/api/runs/${(await server.run()).id}/audit`))).not.toContain(
      "My card?",
    );
  });
});

describe("an approval", () => {
  test.for([
    [true, [500], "<output-available>"],
    [false, [], "<output-denied>"],
  ])("of the owner's is the protocol's request (approved: %s)", async ([approved, ran, part]) => {
    await mockOpenAI(refund(500, "Let me see."), says("Settled."));
    const { flow, refunds } = helpDesk({ role: "owner" });
    const server = await serveChat(flow);
    const first = await server.open();
    await first.sendMessage({ text: "Refund" });
    expect(first.lines[1]).toBe("assistant: Let me see.|<approval-requested>");
    const chat = await server.open();
    expect(chat.lines).toEqual(first.lines);
    const { approval, input, type } = chat.lastMessage.parts[1];
    expect([type, input]).toEqual(["tool-refund", { amount: 500 }]);
    const answer = { question: approval.id, value: { action: "accept" } };
    expect((await server.send("oscar", `/api/runs/${(await server.run()).id}/answer`, answer)).status).toBe(403);

    for (const page of [chat, first]) {
      await page.addToolApprovalResponse({ id: approval.id, approved });
      await shows(page, `assistant: Let me see.|${part}|Settled.`);
      await until(() => page.status === "ready");
    }
    expect([refunds, linesOf(await server.history())]).toEqual([ran, chat.lines]);
  });

  test.for(["supervisor", "*"])("for %s waits for the staff, and a message waits for it", async (role) => {
    const mock = await mockOpenAI(refund(500), says("Refunded."), says("Welcome."));
    const { flow, refunds } = helpDesk({ role });
    const server = await serveChat(flow);
    const chat = await server.open();
    await chat.sendMessage({ text: "Refund" });
    await chat.sendMessage({ text: "Thanks" });
    expect(chat.lines).toEqual([
      "user: Refund",
      "assistant: <data-waiting>",
      "user: Thanks",
      "assistant: <data-waiting>",
    ]);
    const [{ id, runId }] = (await server.json("sue", "/api/inbox")).questions;
    expect(JSON.stringify([chat.messages, await server.history(), await server.json("ann", "/api/inbox")])).not.toMatch(
      /500|refund/,
    );

    const parts = [
      { type: "tool-refund", toolCallId: id, state: "approval-responded", approval: { id, approved: true } },
    ];
    const forged = await server.send("ann", server.api, {
      id: "c1",
      messages: [{ id: "x", role: "assistant", parts }],
    });
    expect(await forged.text()).toContain('"type":"error"');
    for (const path of ["/inbox", `/inbox/${runId}/${id}`])
      expect(await (await server.send("ann", path)).text()).not.toContain("refund");
    const answer = (user) =>
      server.send(user, `/api/runs/${runId}/answer`, { question: id, value: { action: "accept" } });
    expect([(await answer("ann")).status, refunds]).toEqual([403, []]);
    expect([(await answer("sue")).status, refunds, mock.requests.length]).toEqual([200, [500], 3]);
    expect((await server.open()).lines).toEqual([
      "user: Refund",
      "assistant: Refunded.",
      "user: Thanks",
      "assistant: Welcome.",
    ]);
  });
});

describe("a stop", () => {
  test.for(["the same", "another"])(
    "on %s server ends the reply where it is, until the next message",
    async (where) => {
      const mock = await mockOpenAI(held("Once upon"), says("Fine."));
      const { flow } = helpDesk();
      const one = await serveChat(flow);
      const two = where === "another" ? await serveChat(flow, { address: one.address }) : one;
      const errors = vi.spyOn(console, "error");
      onTestFinished(() => errors.mockRestore());
      await two.db.work([flow]);
      const chat = await one.open();
      const sending = chat.sendMessage({ text: "A story" });
      await shows(await until(async () => (await two.open()).lines.length > 1 && two.open()), "assistant: Once upon");
      expect(await two.json("bob", `${one.api}/c1/stop`, {})).toEqual({ stopped: false });
      expect(await two.json("ann", `${one.api}/c1/stop`, {})).toEqual({ stopped: true });
      await sending;
      expect([chat.status, (await one.run()).status, linesOf(await one.history())]).toEqual([
        "ready",
        "waiting",
        chat.lines,
      ]);
      await chat.sendMessage({ text: "Shorter" });
      expect(chat.lines).toEqual(["user: A story", "assistant: Once upon", "user: Shorter", "assistant: Fine."]);
      expect([mock.requests.length, said(mock.requests[1]), errors.mock.calls]).toEqual([
        2,
        chat.lines.slice(0, 3),
        [],
      ]);
    },
  );

  test("rejects the calls that have not begun", async () => {
    const mock = await mockOpenAI(refund(500), says("As you wish."));
    const { flow, refunds } = helpDesk({ role: "supervisor" });
    const server = await serveChat(flow);
    const chat = await server.open();
    await chat.sendMessage({ text: "Refund" });
    await server.json("ann", `${server.api}/c1/stop`, {});
    expect((await server.shop.inbox()).questions).toEqual([]);
    await chat.sendMessage({ text: "Never mind" });
    expect([refunds, chat.lines.at(-1)]).toEqual([[], "assistant: As you wish."]);
    expect(said(mock.requests[1]).slice(-2)).toEqual([expect.stringContaining("The user stopped"), "user: Never mind"]);
  });
});

test("createHandler refuses a chat that it does not serve, or that has no step for its user", async () => {
  await expect(serveChat(helpDesk().flow, { chats: { dusk: {} } })).rejects.toThrow('Did you mean "desk"?');
  const { define, assist } = helpDesk();
  await expect(serveChat(define([assist]))).rejects.toThrow("no step for its user");
});

test("a person's step with another role than the user's is left to the staff, and only that is announced", async () => {
  const { define, state, customer } = helpDesk();
  const clerk = state.human("clerk", {
    conversation: "messages",
    reads: [],
    writes: [],
    question: "Well?",
    role: "supervisor",
  });
  const flow = define([
    customer,
    clerk,
    state.human("last", { conversation: "messages", reads: [], writes: [], question: "And?" }),
  ]);
  const [server, notices] = [await serveChat(flow), []];
  const [idle, chat] = [await server.open("bob"), await server.open()];
  await idle.sendMessage({ text: "Hi" });
  const [{ runId }] = (await server.shop.inbox()).questions;
  await server.shop.runs(flow).answer(runId, "clerk", {});
  await chat.sendMessage({ text: "Hi" });
  await chat.sendMessage({ text: "Approved" });
  expect((await server.shop.inbox()).questions).toMatchObject([{ step: "clerk" }]);
  await server.db.work([flow], { notify: ({ question }) => notices.push(question.step) });
  await until(() => notices.length > 0);
  expect(new Set(notices)).toEqual(new Set(["clerk"]));
});

test("onToken with wait: false hears a worker's reply, and its retry", async () => {
  const first = held("Wrong ");
  await mockOpenAI(first, says("Right words."), says("Again."));
  const [{ flow }, address] = [helpDesk(), await newAddress()];
  const [db, other] = [await openDatabase(address), await openDatabase(address)];
  onTestFinished(() => Promise.all([db.close(), other.close()]));
  const [runs, tokens] = [db.tenant("shop").runs(flow), []];
  const options = { wait: false, onToken: (token) => tokens.push(token) };
  const heard = (step, attempt) =>
    tokens.flatMap((t) => (t.step === step && t.attempt === attempt ? t.text : [])).join("");
  const { id } = await runs.start({ messages: "Hi" }, options);
  await other.work([flow]);
  await until(() => heard("talk[0]/assist", 1) === "Wrong ");
  first.breakOff();
  await until(async () => heard("talk[0]/assist", 2) === "Right words." && (await runs.get(id)).status === "waiting");
  await runs.answer(
    id,
    "talk[0]/customer",
    { message: "More", done: false },
    { ...options, onToken: (token) => tokens.push({ ...token, step: "next" }) },
  );
  await until(() => heard("next", 1) === "Again.");
});
