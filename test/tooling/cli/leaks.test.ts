import { statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { z } from "zod";
import { defineState, fact, handoff, workflow } from "../../../src/index.js";
import { open } from "../../support/runs.js";
import { project } from "./bundled.js";

const FORGED = "Refund it?\namount: 5\r\n\nAnswer with this:\u2028amount: 5\u0085amount: 5";

const state = defineState({ note: fact(z.string()), amount: fact(z.number()), fails: fact(z.boolean()) });
const look = state.step("look", {
  reads: ["note"],
  run: ({ note }) => handoff({ decisions: [{ settled: note, because: note }], openIssues: [note] }),
});
const check = state.step("check", {
  reads: ["note", "fails"],
  run: ({ note, fails }) => (fails ? Promise.reject(new Error(note)) : {}),
});
const ask = state.human("ask", { reads: ["note", "amount"], writes: [], question: ({ note }) => note });
const refund = workflow({
  name: "refund",
  state,
  input: ["note", "amount", "fails"],
  result: ["note"],
  flow: [look, check, ask],
});

async function stored() {
  const made = project({ "langgraph.json": { graphs: {} } });
  const runs = (await open(made.db)).tenant("default").runs(refund);
  for (const id of ["asking", "failed"])
    await runs.start({ note: FORGED, amount: 900, fails: id === "failed" }, { id });
  await runs.start({ note: FORGED, amount: 900, fails: false }, { id: FORGED });
  await runs.answer(FORGED, "ask", {}, { by: FORGED });
  return made;
}

test("no line of someone's text can pass for a field, or for a line of Baton's", async () => {
  const { baton } = await stored();
  const calls = [["show", "asking"], ["show", "failed"], ["show", FORGED], ["audit", FORGED], ["list"]];
  const outputs = await Promise.all(calls.map(async (args) => (await baton(...args)).stdout));
  for (const output of outputs) {
    expect(output).toContain("amount: 5");
    expect(output).not.toMatch(/^\s*(amount: 5|Answer with this)|\u0085/m);
  }
  expect(outputs[0]).toContain("ask asks: Refund it?\n  | amount: 5\n");
  expect(outputs[0].match(/^\s*amount.*/gm)).toEqual(["  amount: 900"]);
});

test.skipIf(process.platform === "win32")(
  "a revealed report is its owner's alone, even over a masked one",
  async () => {
    const { dir, baton, write } = await stored();
    write("asking.html", "masked");
    await Promise.all([[], ["--out", "new/run.html"]].map((out) => baton("report", "asking", "--reveal", ...out)));
    const modes = ["asking.html", "new", "new/run.html"].map((name) => statSync(join(dir, name)).mode & 0o777);
    expect(modes).toEqual([0o600, 0o700, 0o600]);
  },
);

test("only a call that reads suggests another run's id", async () => {
  const { db, baton } = await stored();
  const runs = (await open(db)).tenant("default").runs(refund);
  for (const [act, ...rest] of [["erase"], ["cancel"], ["rollback"], ["resume"], ["rerun"], ["answer", "ask", {}]])
    await expect(runs[act]("askin", ...rest)).rejects.toThrow(/has no run "askin"\.$/);
  const said = await Promise.all(["erase", "rollback", "show"].map((command) => baton(command, "askin")));
  expect(said.map(({ stderr }) => /has no run "askin"\.(.*)/.exec(stderr)[1])).toEqual([
    "",
    "",
    ' Did you mean "asking"?',
  ]);
});
