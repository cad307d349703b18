// Steps that act on a made-up service, which notes each call and can be told to fail or to hang.
import { z } from "zod";
import { defineState, fact, output } from "../../src/index.js";
import { until } from "./databases.js";

export function ledger() {
  const state = defineState({
    amount: fact(z.number().default(5)),
    card: fact(z.string().default("4111-1111-1111"), { sensitive: true }),
    lines: fact(z.array(z.string()).default([])),
    line: fact(z.string()),
    ...Object.fromEntries([..."abcde"].map((name) => [name, output(z.string())])),
  });
  const calls = [];
  /** By a call's name, such as "a" or "undo each[1]/b": how many more times it fails, or "hang". */
  const faults = {};

  function call(name, details, signal) {
    calls.push({ name, ...details });
    if (faults[name] === "hang") return new Promise((_, reject) => signal.addEventListener("abort", reject));
    if (faults[name]-- > 0) throw new Error(`${name} is down for ${details.inputs.card ?? "now"}`);
  }

  const step = (name, options = {}) =>
    state.step(name, {
      reads: ["amount"],
      writes: [name],
      run: async (inputs, ctx) => {
        await call(ctx.step, { inputs, key: ctx.idempotencyKey }, ctx.signal);
        return { [name]: `${name}-id` };
      },
      undo: (inputs, output, { step, undoes, idempotencyKey: key, signal }) =>
        call(`undo ${step}`, { inputs, output, undoes, key }, signal),
      ...options,
    });

  return {
    ...{ state, step, calls, faults },
    flow: (...flow) => ({ name: "ledger", state, input: ["amount", "card", "lines"], result: [], flow }),
    names: () => calls.map(({ name }) => name),
    undone: () => calls.filter(({ undoes }) => undoes).map(({ name }) => name.slice("undo ".length)),
    find: (name) => calls.filter((each) => each.name === name),
    begins: (name) => until(() => calls.some((each) => each.name === name)),
  };
}
