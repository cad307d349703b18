import { randomBytes, randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { SqliteSaver } from "@langchain/langgraph-checkpoint-sqlite";
import { z } from "zod";
import { defineState, fact, openDatabase, output, parallel, type Workflow, workflow } from "../../src/index.js";
import { BRANCHES, CONCURRENCY, check, checkDoubled, type Engine, newFact, upTo, type Workload } from "../workloads.js";

type Result = Record<string, unknown>;
type Built = [flow: Workflow, input: object, verify: (result: Result) => void];

function build(workload: Workload): Built {
  const state = defineState({
    n: output(z.number()),
    items: fact(z.array(z.number())),
    item: output(z.number()),
    all: fact(z.array(z.number())),
  });
  if (workload.kind === "trivial") {
    const flow = upTo(workload.steps).map((at) =>
      state.step(`s${at}`, { reads: ["n"], writes: ["n"], run: ({ n }) => ({ n: n + 1 }) }),
    );
    return [
      workflow({ name: "w", state, input: ["n"], result: ["n"], flow }),
      { n: 0 },
      ({ n }) => check(n, workload.steps),
    ];
  }
  if (workload.kind === "facts") {
    const names = upTo(workload.steps).map((at) => `f${at}`);
    const facts = defineState(Object.fromEntries(names.map((name) => [name, fact(z.string())])));
    const flow = names.map((name) =>
      facts.step(`add_${name}`, { reads: [], writes: [name], run: () => ({ [name]: newFact() }) }),
    );
    return [
      workflow({ name: "w", state: facts, input: [], result: names, flow }),
      {},
      (result) => check(names.filter((name) => name in result).length, workload.steps),
    ];
  }
  if (workload.kind === "items") {
    const double = state.step("double", { reads: ["item"], writes: ["n"], run: ({ item }) => ({ n: item * 2 }) });
    const flow = [
      state.forEach("each", {
        over: "items",
        as: "item",
        flow: [double],
        collect: { all: "n" },
        concurrency: CONCURRENCY,
      }),
    ];
    const verify = ({ all }: Result): void => checkDoubled(all as number[], workload.items);
    return [
      workflow({ name: "w", state, input: ["items"], result: ["all"], flow }),
      { items: upTo(workload.items) },
      verify,
    ];
  }
  const branches = BRANCHES.map((waits, branch) =>
    waits.map((ms, at) => state.step(`b${branch}_${at}`, { reads: [], writes: [], run: () => sleep(ms) })),
  );
  return [workflow({ name: "w", state, input: [], result: [], flow: [parallel(...branches)] }), {}, () => {}];
}

async function prepare(workload: Workload, address: string, keys?: string[]): ReturnType<Engine> {
  const [flow, input, verify] = build(workload);
  flow.compile();
  const db = await openDatabase(address, { keys });
  const runs = db.tenant("bench").runs(flow);
  return {
    async run() {
      const { status, result } = await runs.start(input);
      check(status, "completed");
      verify(result as Result);
    },
    close: () => db.close(),
  };
}

export const engine: Engine = prepare;
export const encrypted: Engine = (workload, address) =>
  prepare(workload, address, [randomBytes(32).toString("base64")]);

const newThread = (): { configurable: object } => ({ configurable: { thread_id: randomUUID() } });

export const compiled: Engine = async (workload, file) => {
  const [flow, input, verify] = build(workload);
  const checkpointer = SqliteSaver.fromConnString(file);
  await checkpointer.getTuple(newThread());
  const graph = flow.compile({ checkpointer });
  return {
    run: async () => verify(await graph.invoke(input as never, newThread())),
    close: () => void checkpointer.db.close(),
  };
};

export const durableGraph: Engine = async (workload, address) => {
  const [flow, input, verify] = build(workload);
  const db = await openDatabase(address);
  const graph = db.tenant("bench").runs(flow).compile();
  return { run: async () => verify(await graph.invoke(input as never, newThread())), close: () => db.close() };
};
