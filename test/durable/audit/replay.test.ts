import fc from "fast-check";
import { expect, test } from "vitest";
import { z } from "zod";
import { readAt } from "../../../src/durable/audit/past-reads.js";
import { Replay } from "../../../src/durable/audit/replay.js";
import { defineState, fact, handoff, output, parallel, workflow } from "../../../src/index.js";
import {
  behaviour,
  describeMachine,
  dice,
  FIELDS,
  inChild,
  nameOf,
  programs,
  writesIn,
} from "../../core/flow/reference.js";
import { open, runsOf } from "../../support/runs.js";

const seed = Number(process.env.BATON_TEST_SEED ?? 11);
const scale = Number(process.env.BATON_TEST_SCALE ?? 1);
const NOTES = ["decisions", "openIssues", "previousOutputs"];

const merge = (claims) => behaviour.merge(claims.map(({ value }) => value));
const state = defineState({
  a: output(z.any(), { merge }),
  b: output(z.any(), { merge }),
  c: output(z.any().default("default"), { merge }),
  items: fact(z.array(z.string())),
  item: output(z.string()),
});
const define = (flow, options = {}) => workflow({ name: "w", state, input: ["items"], result: [], flow, ...options });
const step = (name, reads, writes, run, options = {}) => state.step(name, { reads, writes, run, ...options });
const twice = (flow) =>
  state.repeat("loop", { flow: [...flow, count], reads: ["b"], until: ({ b }) => b === 2, max: 2 });
const count = step("count", ["b?"], ["b"], ({ b = 0 }) => ({ b: b + 1 }));

async function readHeld(runs, id, name, field) {
  const visits = new Replay(await runs.audit(id)).visits.filter(({ node }) => node.name === name);
  return visits.map(({ scope, index }) => scope.get(field, index)?.value);
}

const draft = step("draft", ["b?"], ["a?"], ({ b }) => (b ? {} : { a: "first" }));

test("does not say that a step had last round's value, which an omitted write cleared", async () => {
  const runs = await runsOf(define([twice([draft, step("use", ["a?"], [], () => {})])]));
  const { id } = await runs.start({ items: [] });
  expect(await readHeld(runs, id, "use", "a")).toEqual(["first", undefined]);
});

test("refuses a deploy that counts on a value which an omitted write cleared", async () => {
  const db = await open();
  const ask = state.human("ask", { reads: [], writes: [], question: "Go on?" });
  const runsWith = (first) =>
    db.tenant("acme").runs(define([twice([first]), ask], { input: ["items", "a"], result: ["a?"] }));
  const run = await runsWith(step("draft", [], ["a?"], () => ({}))).start({ items: [], a: "given" });
  await expect(runsWith(step("draft", [], [], () => {})).answer(run.id, run.waiting[0].id, {})).rejects.toMatchObject({
    code: "workflow_changed",
    message: expect.stringContaining('needs "a"'),
  });
});

test("forgets what an item wrote and chose before it started again", async () => {
  let isMended = false;
  const check = step("check", [], [], () => handoff({ status: isMended ? "completed" : "failed", reason: "down" }), {
    onError: "continue",
  });
  const pick = state.branch("pick", {
    reads: [],
    choose: () => (isMended ? "none" : "write"),
    cases: { none: [], write: [step("early", [], ["a"], () => ({ a: "early" }))] },
  });
  const flow = [pick, twice([]), step("use", ["a?"], [], () => {}), check];
  const runs = await runsOf(define([state.forEach("each", { over: "items", as: "item", flow, maxFailures: 0 })]));
  const { id, status } = await runs.start({ items: ["x"] });
  expect(status).toBe("failed");
  isMended = true;
  expect((await runs.resume(id)).status).toBe("completed");
  const audit = await runs.audit(id);
  expect(await readHeld(runs, id, "use", "a")).toEqual([undefined]);
  const gates = new Replay(audit).visits.filter(({ work }) => work === "gate").flatMap(({ entries }) => entries);
  expect(gates).toEqual(audit.filter(({ step }) => step === "each[0]/loop").slice(-2));
});

/** The reference's flows, with `clear`, a default, notes, drafts and failures that the run goes on from. */
function build(program) {
  const flowOf = (flow) => flow.map(itemOf);
  function itemOf(node) {
    const { name, kind, reads, writes, quirk } = node;
    if (kind === "parallel") return parallel(...node.branches.map(flowOf));
    if (kind === "branch") {
      const choose = (inputs) => String(behaviour.choose(node, inputs));
      return state.branch(name, { reads, choose, cases: { ...node.cases.map(flowOf) } });
    }
    if (kind === "firstOf") return state.firstOf(name, { as: node.to, cases: { ...node.cases.map(flowOf) } });
    if (kind === "machine") return state.machine(name, { ...describeMachine(node, reads, flowOf), keep: FIELDS });
    if (node.races) return state.human(name, { reads, writes, question: name });
    if (kind === "repeat") {
      const clear = FIELDS.filter((field) => writesIn(node.flow).includes(field) && dice(3, name, field) === 0);
      const keep = FIELDS.filter((field) => !clear.includes(field));
      return state.repeat(name, { reads, flow: flowOf(node.flow), max: node.max + 1, clear, keep, until: () => false });
    }
    if (kind === "forEach") {
      const collect = { [node.to]: node.from };
      return state.forEach(name, { over: "items", as: "item", flow: flowOf(node.flow), collect });
    }
    if (kind === "call") {
      return state.call(name, {
        workflow: define(flowOf(node.flow), { input: ["items", ...reads.map(inChild)], result: writes.map(inChild) }),
        input: { items: "items", ...Object.fromEntries(reads.map((read) => [nameOf(inChild(read)), read])) },
        result: Object.fromEntries(writes.map((write) => [nameOf(write), nameOf(inChild(write))])),
      });
    }
    const run = ({ decisions: _, openIssues, previousOutputs: __, ...inputs }, { step: path }) =>
      handoff({
        status: quirk === "fails" ? "failed" : ["review", "human"].includes(quirk) ? "needs_review" : "completed",
        reason: quirk,
        output: behaviour.write(node, [inputs, path]),
        decisions: [{ settled: name }],
        openIssues: dice(2, path) ? [name] : [],
        resolves: quirk === "slow" ? openIssues.slice(0, 1).map(({ id }) => id) : [],
      });
    return step(name, [...reads, ...NOTES], writes, run, quirk === "fails" ? { onError: "continue" } : {});
  }
  return define(flowOf(program.flow), { input: ["items", ...FIELDS] });
}

function tryBuild(program) {
  try {
    return JSON.stringify(program).length > 400 && build(program);
  } catch (error) {
    if (error.name !== "DefinitionError") throw error;
  }
}

test("says of every step, branch, gate and call in a generated flow that it was given what the audit recorded", async () => {
  const db = await open();
  const seen = { cleared: 0, edited: 0, reads: 0 };
  await fc.assert(
    fc.asyncProperty(programs.filter(tryBuild), async (program) => {
      const runs = db.tenant("acme").runs(build(program));
      let run = await runs.start({ items: ["x", "y", "x"].slice(0, program.items), a: "a", b: "b", c: "c" });
      while (run.waiting.length > 0) {
        const { id, kind, step, shown, schema } = run.waiting[dice(run.waiting.length, run.progress.completed)];
        if (kind === "human") {
          run = await runs.answer(run.id, id, behaviour.write({ name: step, writes: schema.required ?? [] }, shown));
          continue;
        }
        const field = dice(2, step) && Object.keys(shown)[0];
        const edit = { action: "edit", output: { [field]: `edited ${step}` } };
        const isDraft = (await runs.audit(run.id)).some((entry) => entry.kind === "step" && entry.step === step);
        run = await runs.answer(run.id, id, field && isDraft ? edit : { action: "accept" });
        if (field && isDraft) seen.edited += 1;
      }
      expect(run.status).toBe("completed");
      const audit = await runs.audit(run.id);
      const { visits } = new Replay(audit);
      expect(visits.filter(({ result }) => result)).toHaveLength(audit.filter(({ kind }) => kind === "step").length);
      for (const visit of visits) {
        const { node, input, path, scope, index } = visit;
        for (const { name } of node.reads ?? []) {
          const held = readAt(visit, name) ?? (name === "c" ? "default" : undefined);
          expect([path, name, held]).toEqual([path, name, input[name]]);
          seen.reads += 1;
          if (scope.find(name, index) && !scope.get(name, index)) seen.cleared += 1;
        }
      }
    }),
    { seed, numRuns: 40 * scale },
  );
  expect(Math.min(...Object.values(seen))).toBeGreaterThan(5);
});
