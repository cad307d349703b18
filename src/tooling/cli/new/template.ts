// The files of a new workflow, laid out as the formatter would.

export function filesFor(name: string): Record<string, string> {
  const camel = name.replace(/[-_]+(.?)/gu, (_, letter: string) => letter.toUpperCase());
  // With the suffix, no name can be a reserved word or clash with an import.
  const constant = /^\p{L}/u.test(camel) ? `${camel}Workflow` : `workflow${camel}`;

  const state = `import { defineState, fact, output } from "langgraph-baton";
import { z } from "zod";

// A fact is written once and kept. An output leaves the state after its last reader.
export const state = defineState({
  customer: fact(z.string().min(1)),
  email: fact(z.email(), { sensitive: true }),
  message: fact(z.string().min(1)),
  urgent: output(z.boolean()),
  reply: fact(z.string()),
  approved: fact(z.boolean()),
});
`;

  const steps = `import { state } from "./state.js";

// A step is given only what it reads, and must return exactly what it writes.
export const triage = state.step("triage", {
  reads: ["message"],
  writes: ["urgent"],
  run: ({ message }) => ({ urgent: /urgent|today|asap/i.test(message) }),
});

// An agent asks the model for its writes. With no OPENAI_API_KEY, it runs its offline rules.
export const draftReply = state.agent("draftReply", {
  reads: ["customer", "message", "urgent"],
  writes: ["reply"],
  instructions: "Write a two-sentence reply to the customer. Promise an answer today only if it is urgent.",
  offline: ({ customer, urgent }) => ({ reply: \`Dear \${customer}, we will answer \${urgent ? "today" : "this week"}.\` }),
});

// The run pauses here until someone answers, which may be days later and in another process.
export const approve = state.human("approve", {
  reads: ["message", "reply"],
  writes: ["approved"],
  question: "Send this urgent reply?",
});
`;

  const graph = `import { workflow } from "langgraph-baton";
import sample from "./sample.json" with { type: "json" };
import { state } from "./state.js";
import { approve, draftReply, triage } from "./steps.js";

const route = state.branch("route", {
  reads: ["urgent"],
  choose: ({ urgent }) => (urgent ? "urgent" : "routine"),
  cases: { urgent: [approve], routine: [] },
});

export const ${constant} = workflow({
  name: "${name}",
  state,
  input: ["customer", "email", "message"],
  result: ["email", "reply", "approved?"],
  flow: [triage, draftReply, route],
  sample,
});

export const graph = ${constant}.compile();
`;

  const test = `import { openDatabase } from "langgraph-baton";
import { crashTest } from "langgraph-baton/testing";
import { expect, onTestFinished, test } from "vitest";
import { ${constant} } from "./graph.js";
import sample from "./sample.json" with { type: "json" };
import { triage } from "./steps.js";

async function open() {
  const db = await openDatabase(":memory:");
  onTestFinished(() => db.close());
  return db.tenant("test").runs(${constant}, { model: "offline" });
}

test("marks a message that cannot wait as urgent", async () => {
  const { output } = await triage.invoke({ message: "I need this today." });
  expect(output).toEqual({ urgent: true });
});

test("replies to a routine message without asking anyone", async () => {
  const runs = await open();
  const run = await runs.start(sample);
  expect(run.result?.reply).toBe("Dear Ada, we will answer this week.");
});

test("waits for a person before it replies to an urgent message", async () => {
  const runs = await open();
  const paused = await runs.start({ ...sample, message: "This is urgent." });
  expect(paused.status).toBe("waiting");
  const run = await runs.answer(paused.id, paused.waiting[0]?.id ?? "", { approved: true });
  expect(run.result?.approved).toBe(true);
});

// It runs the workflow again and again, and crashes it on each side of each write to the database.
test("keeps the reply and the person's answer, wherever a crash falls", async () => {
  await crashTest(${constant}, {
    input: { ...sample, message: "This is urgent." },
    answer: () => ({ approved: true }),
    check: (run) => expect(run.result).toMatchObject({ reply: "Dear Ada, we will answer today.", approved: true }),
  });
});
`;

  const sample = { customer: "Ada", email: "ada@example.com", message: "Could you send me last month's invoice?" };
  return {
    "state.ts": state,
    "steps.ts": steps,
    "graph.ts": graph,
    "sample.json": `${JSON.stringify(sample, null, 2)}\n`,
    [`${name}.test.ts`]: test,
  };
}
