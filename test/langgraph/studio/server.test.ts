import { Client } from "@langchain/langgraph-sdk";
import { describe, expect, test, vi } from "vitest";
import { devServer } from "../../support/dev-server.js";

const TOKEN = "token-from-the-env-file";
const ids = ["typed", "approval", "pair", "items", "charged", "long", "secret", "failing", "waits"];
const graphs = Object.fromEntries(ids.map((id) => [id, `test/langgraph/studio/fixtures/workflows.ts:${id}`]));
for (const id of ["claims", "nestedClaims"]) graphs[id] = `test/agents/fixtures/claims.ts:${id}`;
graphs.durable = "test/langgraph/studio/fixtures/workflows.ts:durable";
const server = devServer(
  { graphs },
  // With no time to run the TypeScript compiler in, the server fails any schema that the graph does not supply itself.
  { dotEnv: `FIXTURE_TOKEN=${TOKEN}\nLANGGRAPH_SCHEMA_RESOLVE_TIMEOUT_MS=1\n` },
);

const everything = {
  stream_mode: ["values", "updates", "debug", "tasks", "checkpoints", "events", "messages"],
  stream_subgraphs: true,
};
const input = { due: "2026-01-31T09:30:00.000Z", cents: "9007199254740993", scan: "AAH/" };
const paid = { paidOn: "2026-02-01T00:00:00.000Z" };
const written = { rates: [["EUR", "18014398509481986"]], tags: ["late"] };

async function paused(graph, given, more?) {
  const thread = await server.thread(graph);
  const first = await thread.start(given, more);
  expect(first.error).toBeUndefined();
  return { ...thread, first };
}

describe.concurrent("forms and pictures", () => {
  test("gives every graph and subgraph its schemas without running the compiler", async () => {
    for (const id of ids) {
      const schemas = await server.json("GET", `/assistants/${id}/schemas`);
      const empty = ["input", "output", "state"].filter(
        (part) => Object.keys(schemas[`${part}_schema`].properties).length === 0,
      );
      // Only "waits" takes no input.
      expect(empty, id).toEqual(id === "waits" ? ["input"] : []);
    }
    expect(Object.keys(await server.json("GET", "/assistants/pair/subgraphs?recurse=true"))).toHaveLength(2);
  });

  test("keeps the input form when it has a date, a BigInt or bytes", async () => {
    const { input_schema } = await server.json("GET", "/assistants/typed/schemas");
    expect(input_schema.required).toEqual(["due", "cents", "scan"]);
    expect(input_schema.properties).toEqual({
      due: { type: "string", format: "date-time" },
      cents: { type: "string", pattern: "^-?\\d+$" },
      scan: { type: "string", contentEncoding: "base64" },
    });
  });

  test("draws the steps inside a branch", async () => {
    const { edges } = await server.json("GET", "/assistants/typed/graph?xray=true");
    expect(edges.map(({ source, target }) => `${source} ${target}`)).toContainEqual(
      expect.stringMatching(/rate \S*pay$/),
    );
  });
});

describe.concurrent("values that JSON lacks", () => {
  test("reach a step with their real types after a pause", async () => {
    const thread = await paused("typed", input);
    expect(thread.first.questions[0].value.shown).toEqual({ due: input.due, rates: written.rates });
    const { values } = await thread.answer(paid);
    expect(values.types).toEqual(["Date", "BigInt", "Uint8Array", "Map", "Set", "Date"]);
  });

  test("show in their JSON forms in results, state, history and the list of threads", async () => {
    const thread = await paused("typed", input);
    expect((await thread.state()).tasks.map((task) => task.state?.values.rates)).toContainEqual(written.rates);
    const all = { ...input, ...written, ...paid };
    const body = { assistant_id: "typed", command: { resume: paid } };
    expect(await server.json("POST", `${thread.path}/runs/wait`, body)).toMatchObject(all);
    expect((await thread.state()).values).toMatchObject(all);
    expect((await server.json("POST", "/threads/search", { ids: [thread.id] }))[0].values).toMatchObject(all);
    const history = await server.json("POST", `${thread.path}/history`, { limit: 100 });
    expect(history[0].values).toMatchObject(all);
    expect(history.at(-1).tasks[0].result).toMatchObject(input);
    expect(JSON.stringify(history)).not.toContain("__baton__");
  });

  test("show in their JSON forms in every kind of stream", async () => {
    const thread = await paused("typed", input, everything);
    const events = [...thread.first.events, ...(await thread.answer(paid, everything)).events];
    const of = (kind) => events.filter(({ event }) => event.split("|")[0] === kind).map(({ data }) => data);
    expect(of("values").at(-1)).toMatchObject({ ...input, ...written });
    expect(of("updates")).toContainEqual({ rate: { rates: written.rates } });
    expect(of("tasks")).toContainEqual(expect.objectContaining({ name: "rate", result: { rates: written.rates } }));
    expect(of("debug").findLast(({ type }) => type === "checkpoint").payload.values).toMatchObject(written);
    expect(of("events").length).toBeGreaterThan(0);
    expect(JSON.stringify(events).match(/.{80}__baton__/g)).toBeNull();
  });
});

test("runs, and shows JSON forms, over the server's command protocol", async () => {
  const { path, state } = await server.thread("typed");
  await server.json("POST", `${path}/commands`, {
    id: 1,
    method: "run.start",
    params: { assistant_id: "typed", input },
  });
  const [{ run_id }] = await server.json("GET", `${path}/runs`);
  await server.json("GET", `${path}/runs/${run_id}/join`);
  expect(await server.json("GET", `${path}/runs/${run_id}`)).toMatchObject({ status: "success" });
  expect((await state()).values).toMatchObject(input);
});

describe.concurrent("pauses", () => {
  test.each(["claims", "nestedClaims"])("takes approvals in %s, and repeats no call after an edit", async (graph) => {
    const thread = await paused(graph, { pin: 73 });
    expect(thread.first.questions).toMatchObject([{ value: { kind: "tool", shown: { args: { amount: 500 } } } }]);
    expect((await thread.answer({ action: "edit", args: { amount: "x" } })).error.message).toMatch(/amount/);
    await thread.answer({ action: "edit", args: { amount: 50 } });
    const { status } = await server.send("POST", `${thread.path}/state`, { values: { pin: 74 } });
    expect(status === 200).toBe(graph === "claims");
    const { questions } = await thread.stream({ input: null });
    expect(questions).toMatchObject([{ value: { shown: { args: { pin: 73, amount: 600 } } } }]);
    expect((await thread.answer({ action: "accept" })).values.paid).toEqual(["5 x1", "50 x1", "600 x1"]);
  });

  test("refuses a wrong answer, naming the field, and then takes a right one", async () => {
    const thread = await paused("approval", { name: "Ada" });
    const wrong = await thread.answer({ ok: "yes" });
    expect(wrong.error.message).toMatch(/"ok": expected boolean/);
    expect(wrong.questions).toEqual(thread.first.questions);
    expect((await thread.answer({ ok: false })).values).toMatchObject({ seen: "3 false default", by: "anonymous" });
  });

  test("takes an answer that names its checkpoint, also after a wrong one", async () => {
    const thread = await paused("approval", { name: "Ada" });
    const { checkpoint } = await thread.state();
    expect((await thread.answer({ okay: true }, { checkpoint })).error.message).toContain('"okay" is not declared');
    const { values } = await thread.answer({ ok: true }, { checkpoint });
    expect(values.seen).toBe("3 true default");
    expect(values.decisions).toHaveLength(1);
  });

  test("refuses a second answer, with or without the checkpoint", async () => {
    const thread = await paused("approval", { name: "Ada" });
    const { checkpoint } = await thread.state();
    await thread.answer({ ok: true });
    for (const more of [{}, { checkpoint }]) {
      const { error, values } = await thread.answer({ ok: false }, more);
      expect(error.message).toContain("no open question");
      expect(values.ok).toBe(true);
    }
  });

  test("asks again when run from an earlier checkpoint, and takes the new answer", async () => {
    const thread = await paused("approval", { name: "Ada" });
    const { checkpoint } = await thread.state();
    await thread.answer({ ok: true });
    expect((await thread.start(null, { checkpoint })).questions).toHaveLength(1);
    expect((await thread.answer({ ok: false })).values.seen).toBe("3 false default");
  });

  test.for([false, true])("answers parallel questions one at a time (naming the checkpoint: %s)", async (named) => {
    const thread = await paused("pair", { name: "Ada" });
    const at = async () => (named ? { checkpoint: (await thread.state()).checkpoint } : {});
    const [legal, finance] = ["ask_legal", "ask_finance"].map((step) =>
      thread.first.questions.find(({ value }) => value.step === step),
    );
    expect((await thread.answer({ legal: "yes" }, await at())).error.message).toContain("2 questions are open");
    expect((await thread.answer({ [legal.id]: { legal: 1 } }, await at())).error.message).toContain("expected string");
    expect((await thread.answer({ [legal.id]: { legal: "yes" } }, await at())).questions).toEqual([finance]);
    expect((await thread.answer({ finance: "no" }, await at())).values).toMatchObject({ legal: "yes", finance: "no" });
  });

  test.for([false, true])("gives each item of a forEach its own answer (naming the checkpoint: %s)", async (named) => {
    const thread = await paused("items", { names: ["a", "b", "c"] });
    expect(thread.first.questions.map(({ value }) => value.step)).toEqual(
      [0, 1, 2].map((at) => `each[${at}]/ask_note`),
    );
    for (const { id, value } of thread.first.questions.toReversed()) {
      const at = named ? { checkpoint: (await thread.state()).checkpoint } : {};
      expect((await thread.answer({ [id]: { note: `on ${value.shown.name}` } }, at)).error).toBeUndefined();
    }
    expect((await thread.state()).values.notes).toEqual(["on a", "on b", "on c"]);
  });

  test.for([false, true])("runs a step that needs review only once (naming the checkpoint: %s)", async (named) => {
    const thread = await paused("charged", { name: "Ada" });
    const [{ value }] = thread.first.questions;
    const at = named ? { checkpoint: (await thread.state()).checkpoint } : {};
    const { values } = await thread.answer({ action: "edit", output: { cents: "7" } }, at);
    expect(value.kind).toBe("review");
    expect(JSON.stringify(value.shown)).toContain(values.receipt);
    expect(values.cents).toBe("7");
  });
});

describe.concurrent("threads", () => {
  test("runs 40 steps in a row", async () => {
    expect((await paused("long", { count: 0 })).first.values.count).toBe(40);
  });

  test("refuses a wrong input, naming the field, before anything runs", async () => {
    const { error, values } = await (await server.thread("typed")).start({ ...input, due: "31/01/2026" });
    expect(error.message).toMatch(/"due": expected date/);
    expect(values).toEqual({});
  });

  test("reports a failed step by name", async () => {
    const { error } = await (await server.thread("failing")).start({ name: "Ada" });
    expect(error).toEqual({ error: "StepError", message: expect.stringMatching(/"refuse".*Ada is unknown/) });
  });

  test("lets nothing of a first input reach a second", async () => {
    const thread = await paused("approval", { name: "Ada", note: "first" });
    await thread.answer({ ok: true });
    const { values, questions } = await thread.start({ name: "Grace" });
    expect(questions).toHaveLength(1);
    expect(JSON.stringify(values)).not.toMatch(/Ada|first|true/);
    expect((await thread.answer({ ok: false })).values.seen).toBe("5 false default");
  });

  test("asks about the edited state, and goes on with it", async () => {
    const thread = await paused("approval", { name: "Ada" });
    const { checkpoint } = await server.json("POST", `${thread.path}/state`, {
      values: { count: 9 },
      as_node: "measure",
    });
    expect((await thread.answer({ ok: true })).error.message).toContain("its state was edited");
    expect((await thread.start(null, { checkpoint })).questions[0].value.shown).toEqual({ count: 9 });
    expect((await thread.answer({ ok: true })).values.seen).toBe("9 true default");
  });

  test("takes back a step's whole update, as Studio's editor sends it, without doubling its notes", async () => {
    const thread = await paused("approval", { name: "Ada" }, { stream_mode: ["updates"] });
    const update = thread.first.events.find(({ data }) => data.measure).data.measure;
    const { parent_checkpoint } = await thread.state();
    const edit = { values: { ...update, count: 9 }, as_node: "measure", checkpoint: parent_checkpoint };
    const { values } = await thread.start(null, await server.json("POST", `${thread.path}/state`, edit));
    expect(values).toEqual({ ...thread.first.values, count: 9 });
  });

  test("takes back the whole state, edited, without doubling its notes", async () => {
    const thread = await paused("approval", { name: "Ada" });
    const values = { ...thread.first.values, count: 9 };
    await server.json("POST", `${thread.path}/state`, { values, as_node: "measure" });
    expect((await thread.state()).values).toEqual(values);
  });

  test("refuses an edit that does not fit, saying why, and keeps the state", async () => {
    const thread = await paused("approval", { name: "Ada" });
    for (const [values, why] of [
      [{ count: "nine" }, '"count": expected number'],
      [{ cuont: 9 }, 'Did you mean "count"?'],
      [{ decisions: "none" }, '"decisions": expected array'],
    ]) {
      const { status, text } = await server.send("POST", `${thread.path}/state`, { values, as_node: "measure" });
      expect([status, JSON.parse(text).message]).toEqual([422, expect.stringContaining(why)]);
    }
    expect((await thread.state()).values).toEqual(thread.first.values);
  });

  test("takes JSON forms in an edit, and hands steps the real types", async () => {
    const thread = await paused("typed", input);
    await server.json("POST", `${thread.path}/state`, { values: { cents: "4", due: "2026-03-01" } });
    expect((await thread.start(null)).questions[0].value.shown).toEqual({
      due: "2026-03-01T00:00:00.000Z",
      rates: [["EUR", "8"]],
    });
    expect((await thread.answer(paid)).values.types).toEqual(["Date", "BigInt", "Uint8Array", "Map", "Set", "Date"]);
  });

  test("gives steps a secret from .env, and puts it in no response or log", async () => {
    const thread = await paused("secret", { name: "Ada" }, everything);
    expect((await thread.answer({ ok: true }, everything)).values.seen).toBe(`${TOKEN.length} true default`);
    for (const path of ["", "/history?limit=100", "/runs"]) await server.json("GET", thread.path + path);
    for (const path of ["", "/schemas", "/graph?xray=true", "/subgraphs"])
      await server.json("GET", `/assistants/secret${path}`);
    expect([...server.replies, server.log].filter((text) => text.includes(TOKEN))).toEqual([]);
  });
});

test("an event is given as an answer is, and a sleep goes on once it is due", async () => {
  const thread = await paused("waits", {});
  expect(thread.first.questions[0].value).toMatchObject({ kind: "event", dueAt: expect.any(String) });
  const { kind, dueAt } = (await thread.answer(paid)).questions[0].value;
  expect(kind).toBe("sleep");
  await vi.waitUntil(() => Date.now() > Date.parse(dueAt), { timeout: 5000 });
  const { error, questions } = await thread.start(null);
  expect([error, questions ?? [], (await thread.state()).next]).toEqual([undefined, [], []]);
});

describe.concurrent("a graph over durable runs", () => {
  test("pauses, shows its state and goes on, through the SDK", async () => {
    const client = new Client({ apiUrl: server.url });
    const { thread_id: id } = await client.threads.create();
    await client.runs.wait(id, "durable", { input });
    expect(await client.threads.get(id)).toMatchObject({ status: "interrupted", values: { cents: input.cents } });
    const { values, tasks } = await client.threads.getState(id);
    expect(values).toMatchObject(input);
    expect(tasks.flatMap(({ interrupts }) => interrupts)).toHaveLength(1);
    expect(await client.threads.getHistory(id)).toHaveLength(1);
    await expect(client.threads.updateState(id, { values: paid })).rejects.toThrow("Use rerun");

    expect(await client.runs.wait(id, "durable", { command: { resume: paid } })).toMatchObject(written);
    expect(await client.threads.get(id)).toMatchObject({ status: "idle", values: paid });
  });

  test("streams in every mode", async () => {
    const thread = await paused("durable", input, everything);
    expect(thread.first.events.map(({ event }) => event)).toEqual(expect.arrayContaining(["values", "updates"]));
    expect((await thread.answer({ paidOn: "soon" }, everything)).error.message).toContain("paidOn");
    expect(await thread.answer(paid, everything)).toMatchObject({ values: paid, questions: [], error: undefined });
  });
});
