// Workflows for tests with real worker processes. Each execution of a step leaves a line in a shared folder.
import { execSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { appendFileSync, existsSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { defineState, fact, workflow } from "../../src/index.js";

const stamped = z.object({ value: z.number(), execution: z.string(), pid: z.number(), padding: z.string() });
const state = defineState(
  {
    n: fact(z.number()),
    /** This step waits until the folder has a file named "go". */
    hold: fact(z.string().default("")),
    /** This step kills its process, until the folder has a file named "mended". */
    crash: fact(z.string().default("")),
    /** This step blocks the event loop for 13 s. */
    block: fact(z.string().default("")),
    padding: fact(z.number().default(0)),
    rows: fact(z.array(z.object({ id: z.number() }))),
    a: fact(stamped),
    b: fact(stamped),
    c: fact(stamped),
    approved: fact(z.boolean()),
  },
  { context: z.object({ dir: z.string() }) },
);

function step(name, reads, compute) {
  return state.step(name, {
    reads: ["n", "hold", "crash", "block", "padding", ...reads],
    writes: [name],
    run: async (inputs, { context: { dir }, idempotencyKey: key }) => {
      const stamp = { execution: randomUUID(), pid: process.pid };
      appendFileSync(join(dir, "executions"), `${JSON.stringify({ n: inputs.n, step: name, key, ...stamp })}\n`);
      if (inputs.crash === name && !existsSync(join(dir, "mended")))
        await sleep(300).then(() => process.kill(process.pid, "SIGKILL"));
      if (inputs.block === name) execSync("sleep 13");
      const held = inputs.hold === name;
      do await sleep(20);
      while (held && !existsSync(join(dir, "go")));
      return { [name]: { value: compute(inputs), ...stamp, padding: "x".repeat(held ? inputs.padding : 0) } };
    },
  });
}

const a = step("a", [], ({ n }) => n + 1);
const b = step("b", ["a"], ({ a }) => a.value * 2);
const c = step("c", ["b"], ({ n, b }) => b.value + n);
const ask = state.human("ask", { reads: ["a"], writes: ["approved"], question: "Go on?" });
const shared = { state, input: ["n", "hold", "crash", "block", "padding"], result: ["a", "b", "c"] };

const load = state.step("load", {
  reads: ["n"],
  writes: ["rows"],
  run: ({ n }, { context: { dir } }) => {
    appendFileSync(join(dir, "executions"), `${JSON.stringify({ n, step: "load", pid: process.pid })}\n`);
    return { rows: Array.from({ length: n }, (_, id) => ({ id })) };
  },
});

/** Its first step returns `n` small rows. */
export const table = workflow({ name: "table", ...shared, result: ["a"], flow: [load, a] });
/** `c.value` is 3n + 2. */
export const chain = workflow({ name: "chain", ...shared, flow: [a, b, c] });
export const paused = workflow({ name: "paused", ...shared, flow: [a, ask, b, c] });
