// A compiled workflow on LangGraph's own SQLite checkpointer. The first start is killed midway. Start it again, and it
// goes on from the file without charging twice: npx tsx examples/checkpointer/main.ts
import { mkdirSync } from "node:fs";
import { Command, isInterrupted } from "@langchain/langgraph";
import { SqliteSaver } from "@langchain/langgraph-checkpoint-sqlite";
import { defineState, fact, workflow } from "langgraph-baton";
import { z } from "zod";

mkdirSync(".baton", { recursive: true });
const checkpointer = SqliteSaver.fromConnString(".baton/threads.db");
const thread = { configurable: { thread_id: "order-1" } };
const isFirstStart = !(await checkpointer.getTuple(thread));

const state = defineState({ amount: fact(z.number()), receipt: fact(z.string()), approved: fact(z.boolean()) });
const charge = state.step("charge", {
  reads: ["amount"],
  writes: ["receipt"],
  run({ amount }) {
    console.log(`Charged ${amount}.`);
    return { receipt: "R-1" };
  },
});
const pack = state.step("pack", {
  reads: ["receipt"],
  writes: [],
  run({ receipt }, { idempotencyKey }) {
    console.log(`Packing ${receipt}, with the key ${idempotencyKey}.`);
    if (isFirstStart) process.kill(process.pid, "SIGKILL");
  },
});
const release = state.human("release", { reads: ["receipt"], writes: ["approved"], question: "Ship it?" });
const order = workflow({
  name: "order",
  state,
  input: ["amount"],
  result: ["approved"],
  flow: [charge, pack, release],
});

const graph = order.compile({ checkpointer });
let result = await graph.invoke(isFirstStart ? { amount: 40 } : null, thread);
if (isInterrupted(result)) result = await graph.invoke(new Command({ resume: { approved: true } }), thread);
console.log(result.approved ? "Shipped." : "Held.");
await checkpointer.deleteThread("order-1");
