// The simulation's flows as graphs on the stock SqliteSaver, beside the same calls on durable runs.
import { Command } from "@langchain/langgraph";
import { SqliteSaver } from "@langchain/langgraph-checkpoint-sqlite";
import fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { behaviour } from "../core/flow/reference.js";
import { postgresUrl } from "../support/databases.js";
import { open } from "../support/runs.js";
import { Bank } from "./bank.js";
import { buildWorkflow, RESULT } from "./build.js";
import { describeFlow, listNodes, lists, programs } from "./flows.js";

const seed = Number(process.env.BATON_TEST_SEED ?? 1);
const numRuns = 60 * Number(process.env.BATON_TEST_SCALE ?? 1);

/** What a generated workflow needs around it, with no mishaps but the planned failures. */
function createWorld() {
  const [bank, counts] = [new Bank(), new Map()];
  const count = (what, place, happens = true) =>
    counts.set(what + place, (counts.get(what + place) ?? 0) + Number(happens)).get(what + place);
  return {
    ...{ bank, count, dawdle: () => {} },
    placeOf: ({ name, items }, inputs) => [name, ...items.map((item) => inputs[item])].join(" of "),
    failIfPlanned({ fails = 0 }, place) {
      if (count("attempt", place) <= fails) throw new Error("planned");
    },
    pay: (node, key, request) => bank.pay(key, { step: node.name, ...request }),
    reverse({ undoFails, name }, { undoes, idempotencyKey }) {
      bank.reverse(undoes, idempotencyKey);
      if (undoFails && count("undo", name) === 1) throw new Error("planned");
    },
  };
}

/** Answers the first wait by its path, lets sleeps pass, and goes on after each failure. */
async function play(program, items, compile) {
  const world = createWorld();
  const graph = compile(buildWorkflow(program, world));
  const thread = { configurable: { thread_id: crypto.randomUUID() } };
  const nodes = listNodes(program.flow);
  let [input, failures, outcome] = [{ items, a: "a" }, 0, "failed"];
  while (failures < 12) {
    const values = await graph.invoke(input, thread).catch((error) => void expect(error.name).toBe("StepError"));
    input = null;
    if (!values) failures += 1;
    else if (!values.__interrupt__) {
      outcome = RESULT.map((field) => values[field]);
      break;
    } else {
      const order = ({ value }) => `${value.kind === "sleep"} ${value.step} ${JSON.stringify(value.shown)}`;
      const [{ id, value }] = values.__interrupt__.toSorted((a, b) => order(a).localeCompare(order(b)));
      const { writes } = nodes.find(({ name }) => name === value.step.split("/").at(-1));
      const answer = /human|event/.test(value.kind)
        ? behaviour.write({ name: "kim", writes }, {})
        : { action: "accept", ...(value.kind === "tool" && { by: crypto.randomUUID() }) };
      if (value.kind === "sleep") vi.setSystemTime(Date.parse(value.dueAt));
      else input = new Command({ resume: { [id]: answer } });
    }
  }
  const { standing, complaints } = world.bank;
  const isUndone = outcome === "failed" && program.rollsBack;
  // How far the other branches had come at a failure is not promised.
  const paid = isUndone ? standing.filter(({ undoable }) => undoable) : outcome === "failed" ? [] : standing;
  return { outcome, complaints, paid: paid.map(({ place, tool, terms }) => `${place} ${tool} ${terms}`).sort() };
}

test.skipIf(postgresUrl)(
  "a compiled graph pays, undoes and gives what a durable run does",
  async () => {
    vi.useFakeTimers({ toFake: ["Date"] });
    onTestFinished(() => void vi.useRealTimers());
    const [tenant, checkpointer] = [(await open()).tenant("acme"), SqliteSaver.fromConnString(":memory:")];
    onTestFinished(() => void checkpointer.db.close());
    const distinct = lists.map((items) => [...new Set(items)]);
    for (const [generated, items, rollsBack] of fc.sample(fc.tuple(programs, distinct, fc.boolean()), {
      seed,
      numRuns,
    })) {
      const program = { ...generated, rollsBack };
      const durable = await play(program, items, (flow) => tenant.runs(flow).compile());
      const compiled = await play(program, items, (flow) => flow.compile({ checkpointer }));
      expect(compiled, [rollsBack, items, ...describeFlow(program.flow)].join("\n")).toEqual({
        ...durable,
        complaints: [],
      });
    }
  },
  300_000,
);
