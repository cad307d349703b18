import { setTimeout as sleep } from "node:timers/promises";
import { Command, MemorySaver } from "@langchain/langgraph";
import fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { qualifyName } from "../../../src/core/flow/paths.js";
import { defineState, fact, handoff, openDatabase, output, parallel, workflow } from "../../../src/index.js";
import {
  behaviour,
  canMiss,
  DEADLINES,
  describeMachine,
  digest,
  EVENTS,
  FIELDS,
  inChild,
  interpret,
  programs,
  WAITS,
} from "./reference.js";

const seed = Number(process.env.BATON_TEST_SEED ?? 7);
const scale = Number(process.env.BATON_TEST_SCALE ?? 1);

function build(program, independent?) {
  const merge = (claims) => behaviour.merge(claims.map(({ value }) => value));
  const state = defineState({
    ...Object.fromEntries(FIELDS.map((name) => [name, output(z.any(), { merge })])),
    items: fact(z.array(z.string())),
    item: output(z.string()),
  });
  const [nodes, failed, finished] = [new Map(), new Set(), []];
  const [begun, undone] = [new Map(), []];
  const flowOf = (flow) => flow.map(itemOf);
  function itemOf(node) {
    const { name, kind, reads, writes, quirk } = node;
    nodes.set(name, node);
    if (kind === "parallel") return parallel(...node.branches.map(flowOf));
    if (kind === "branch") {
      return state.branch(name, {
        reads,
        choose: (inputs) => String(behaviour.choose(node, inputs)),
        cases: { ...node.cases.map(flowOf) },
      });
    }
    if (kind === "firstOf") return state.firstOf(name, { as: node.to, cases: { ...node.cases.map(flowOf) } });
    if (kind === "machine") return state.machine(name, { ...describeMachine(node, reads, flowOf), keep: FIELDS });
    if (kind === "repeat")
      return state.repeat(name, {
        reads,
        flow: flowOf(node.flow),
        max: node.max,
        keep: FIELDS,
        until: (inputs) => behaviour.until(node, inputs),
      });
    if (kind === "forEach")
      return state.forEach(name, {
        over: "items",
        as: "item",
        flow: flowOf(node.flow),
        collect: { [node.to]: node.from },
        concurrency: 2,
      });
    if (kind === "call") {
      const [input, result] = [["items", ...reads.map(inChild)], writes.map(inChild)];
      const bare = (slot) => slot.replace("?", "");
      return state.call(name, {
        workflow: workflow({ name, state, input, result, flow: flowOf(node.flow) }),
        input: { items: "items", ...Object.fromEntries(reads.map((slot) => [bare(inChild(slot)), slot])) },
        result: Object.fromEntries(writes.map((slot) => [bare(slot), bare(inChild(slot))])),
      });
    }
    const otherwise = (inputs) => behaviour.otherwise(node, inputs);
    const deadline = DEADLINES.includes(quirk) ? { after: "2d", otherwise } : undefined;
    if (quirk === "sleep") return state.sleep(name, { reads, for: "1d" });
    if (EVENTS.includes(quirk)) return state.event(name, { reads, writes, deadline, subject: digest });
    if (WAITS.includes(quirk)) return state.human(name, { reads, writes, deadline, question: name });
    const run = async (inputs, { idempotencyKey, step }) => {
      begun.set(step, idempotencyKey);
      if (quirk === "slow") await sleep(Number.parseInt(digest(name, inputs), 16) % 4);
      if (quirk === "fails" && !failed.has(idempotencyKey) && failed.add(idempotencyKey)) throw new Error("planned");
      finished.push(idempotencyKey);
      return handoff({
        status: quirk === "review" ? "needs_review" : "completed",
        output: behaviour.write(node, inputs),
      });
    };
    const undo = (inputs, output, { step, undoes }) => undone.push({ step, inputs, output, undoes });
    return state.step(name, { reads, writes, run, ...(behaviour.hasUndo(node) && { undo }) });
  }
  const flow = workflow({
    name: "w",
    state,
    input: ["items", ...program.input],
    result: program.result,
    flow: flowOf(program.flow),
    independent,
  });
  const nodeAt = (path) => nodes.get(path.split("/").at(-1));
  const answerTo = ({ kind, step, shown }) =>
    kind === "review" ? { action: "accept" } : behaviour.write(nodeAt(step), shown);
  const isLeft = ({ step, shown }) => behaviour.isLeft(nodeAt(step), shown);
  const byCode = (steps) => Object.keys(steps).filter((path) => !WAITS.includes(nodeAt(path).quirk));
  return { flow, begun, undone, finished, nodeAt, answerTo, isLeft, byCode };
}

function problemsOf(program, independent?) {
  try {
    build(program, independent);
    return [];
  } catch (error) {
    if (error.name !== "DefinitionError") throw error;
    return error.problems;
  }
}

const isOptionalRead = (program, { step, field }) =>
  new RegExp(`"(reads":\\[[^\\]]*|from":)"${field}\\?"`).test(
    JSON.stringify(find(program.flow, step), ["reads", "from"]) ?? "",
  );

function find(flow, name) {
  const inside = (node) =>
    (node.branches ?? node.cases ?? [node.flow ?? []]).map((part) => find(part, name)).find(Boolean);
  return flow.map((node) => (node.name === name ? node : inside(node))).find(Boolean);
}

test("a flow is refused exactly when some path would read a missing field", () => {
  const verdicts = { refused: 0, accepted: 0 };
  fc.assert(
    fc.property(programs, (program) => {
      // An optional read of what only a sibling writes cannot miss, but is refused as a race all the same.
      const all = problemsOf(program);
      const problems = all.filter((problem) => problem.code !== "read_write_race" || !isOptionalRead(program, problem));
      // Such a race in a called workflow keeps its caller from being checked at all.
      fc.pre(problems.length > 0 || all.length === 0 || !JSON.stringify(program).includes('"call"'));
      verdicts[problems.length > 0 ? "refused" : "accepted"] += 1;
      expect(problems.length > 0).toBe(canMiss(program));
    }),
    { seed, numRuns: 1000 * scale },
  );
  expect(Math.min(verdicts.refused, verdicts.accepted)).toBeGreaterThan(200);
});

const isSure = (program) => !interpret(program, inputOf(program)).isUnsure;
const runnable = programs.filter(
  (program) => JSON.stringify(program).length > 400 && problemsOf(program).length === 0 && isSure(program),
);
const inputOf = (program) => ({
  items: ["x", "y", "x"].slice(0, program.items),
  ...Object.fromEntries(program.input.map((name) => [name, name])),
});

test("a durable run, with delays, failures and waits, does what the reference does, each step once", async () => {
  await fc.assert(
    fc.asyncProperty(runnable, async (program) => {
      const { flow, finished, nodeAt, answerTo, isLeft, byCode } = build(program);
      const expected = interpret(program, inputOf(program));
      let now = 0;
      const db = await openDatabase(":memory:", { now: () => new Date(now) });
      const runs = db.tenant("acme").runs(flow);
      const send = (wait, options?) =>
        runs.send("r", nodeAt(wait.step).name, answerTo(wait), { subject: digest(wait.shown), ...options });
      await runs.start(inputOf(program), { id: "r", wait: false });
      for (const [step, shown] of Object.entries(expected.steps))
        if (nodeAt(step).quirk === "earlyEvent") await send({ step, shown }, { wait: false });
      let run = await runs.resume("r");
      for (let turn = 0; run.status !== "completed"; turn += 1) {
        expect(run.waiting.filter(({ step }) => nodeAt(step).quirk === "earlyEvent")).toEqual([]);
        const open = run.waiting.filter((wait) => !isLeft(wait));
        const wait = open[turn % open.length];
        if (run.waiting.length === 0) expect(run.error.message).toContain("planned");
        else if (!wait) now = Math.min(...run.waiting.map(({ dueAt }) => Date.parse(dueAt)));
        if (!wait) run = await runs.resume("r");
        else run = await (wait.kind === "event" ? send(wait) : runs.answer("r", wait.id, answerTo(wait)));
      }
      const steps = (await runs.audit(run.id)).filter(({ kind }) => kind === "step");
      await db.close();
      expect(run.result).toEqual(expected.result);
      expect(Object.fromEntries(steps.map(({ step, input }) => [step, input]))).toEqual(expected.steps);
      expect(steps).toHaveLength(Object.keys(expected.steps).length);
      expect([finished.length, new Set(finished).size]).toEqual(Array(2).fill(byCode(expected.steps).length));
    }),
    { seed, numRuns: 50 * scale },
  );
});

test("a rollback at any point undoes each step that began: the failed ones, then the rest in reverse", async () => {
  const seen = { failed: 0, finished: 0 };
  await fc.assert(
    fc.asyncProperty(runnable, fc.nat(8), async (program, turns) => {
      const { flow, begun, undone, nodeAt, answerTo, isLeft } = build(program);
      const { steps } = interpret(program, inputOf(program));
      let now = 0;
      const db = await openDatabase(":memory:", { now: () => new Date(now) });
      const runs = db.tenant("acme").runs(flow);
      const ended = [];
      const onEvent = ({ step, status }) => ["completed", "needs_review"].includes(status) && ended.push(step);
      let run = await runs.start(inputOf(program), { id: "r", onEvent });
      for (let turn = 0; turn < turns && run.status !== "completed"; turn += 1) {
        const wait = run.waiting.find((each) => !isLeft(each));
        if (!wait && run.waiting.length > 0) now = Math.min(...run.waiting.map(({ dueAt }) => Date.parse(dueAt)));
        if (!wait) run = await runs.resume("r", { onEvent });
        else if (wait.kind !== "event") run = await runs.answer("r", wait.id, answerTo(wait), { onEvent });
        else run = await runs.send("r", qualifyName(wait.step), answerTo(wait), { subject: wait.subject, onEvent });
      }
      const isRefused = run.status === "completed" && (await runs.effects("r")).length === 0;
      if (isRefused) await expect(runs.rollback("r")).rejects.toMatchObject({ code: "invalid_input" });
      else expect(await runs.rollback("r")).toMatchObject({ status: "rolled_back", waiting: [] });
      await db.close();

      const hasUndo = (step) => begun.has(step) && behaviour.hasUndo(nodeAt(step));
      const failed = [...begun.keys()].filter((step) => hasUndo(step) && !ended.includes(step));
      const undoOf = (step) => {
        const output = failed.includes(step) ? undefined : behaviour.write(nodeAt(step), steps[step]);
        return { step, inputs: steps[step], output, undoes: begun.get(step) };
      };
      expect(new Set(undone.slice(0, failed.length))).toEqual(new Set(failed.map(undoOf)));
      expect(undone.slice(failed.length)).toEqual(ended.filter(hasUndo).reverse().map(undoOf));
      seen.failed += failed.length;
      seen.finished += undone.length - failed.length;
    }),
    { seed: seed + 2, numRuns: 40 * scale },
  );
  expect(Math.min(seen.failed, seen.finished)).toBeGreaterThan(0);
});

/** Flows that wait only in a `firstOf`, take every field as input, and give every field back. */
const traceable = runnable
  .map((program) => ({
    ...JSON.parse(
      JSON.stringify(program, (_, value) => (value?.quirk && !value.races ? { ...value, quirk: "none" } : value)),
    ),
    input: FIELDS,
    result: FIELDS.map((name) => `${name}?`),
  }))
  .filter(isSure);

/** The field's value by the reference, for each of several changes to these inputs. */
function listValues(program, field, changed) {
  return Array.from({ length: 8 }, (_, turn) => {
    const other = (name) => (name === "items" ? ["p", "q", `${turn}`].slice(turn % 4) : `${name}${turn}`);
    const input = { ...inputOf(program), ...Object.fromEntries(changed.map((name) => [name, other(name)])) };
    return interpret(program, input).result[field];
  });
}

test("changing the inputs that why calls unused never changes the value", async () => {
  let now = 0;
  const db = await openDatabase(":memory:", { now: () => new Date(now) });
  onTestFinished(() => db.close());
  const seen = { unused: 0, mattered: 0 };
  await fc.assert(
    fc.asyncProperty(traceable, async (program) => {
      const { flow, answerTo, isLeft } = build(program);
      const runs = db.tenant("acme").runs(flow);
      let run = await runs.start(inputOf(program));
      while (run.waiting.length > 0) {
        const wait = run.waiting.find((each) => !isLeft(each));
        if (!wait) now = Math.min(...run.waiting.map(({ dueAt }) => Date.parse(dueAt)));
        if (!wait) run = await runs.resume(run.id);
        else if (wait.kind !== "event") run = await runs.answer(run.id, wait.id, answerTo(wait));
        else run = await runs.send(run.id, qualifyName(wait.step), answerTo(wait), { subject: wait.subject });
      }
      for (const field of FIELDS) {
        const value = run.result[field];
        if (value === undefined) {
          await expect(runs.why(run.id, field)).rejects.toThrow("has no value");
          continue;
        }
        const { steps, inputs, unused } = await runs.why(run.id, field);
        expect(listValues(program, field, unused)).toEqual(Array(8).fill(value));
        if (steps.length === 0) continue;
        seen.unused += unused.length;
        seen.mattered += inputs.length;
      }
    }),
    { seed: seed + 3, numRuns: 80 * scale },
  );
  expect(Math.min(seen.unused, seen.mattered)).toBeGreaterThan(50);
});

test("changing an input that independent accepts never changes the value", () => {
  const verdicts = { refused: 0, accepted: 0 };
  const pairs = fc.shuffledSubarray(FIELDS, { minLength: 2, maxLength: 2 });
  fc.assert(
    fc.property(traceable, pairs, (program, [field, other]) => {
      for (const source of [other, "items"]) {
        const problems = problemsOf(program, { [field]: [source] });
        verdicts[problems.length > 0 ? "refused" : "accepted"] += 1;
        if (problems.length > 0) expect(problems).toMatchObject([{ code: "forbidden_influence" }]);
        else expect(listValues(program, field, [source])).toEqual(listValues(program, field, []));
      }
    }),
    { seed: seed + 4, numRuns: 150 * scale },
  );
  expect(Math.min(verdicts.refused, verdicts.accepted)).toBeGreaterThan(40);
});

// With a listener, nodes go through the engine's own chain of runnables.
test.each([[undefined], [[{ handleChainStart() {} }]]])(
  "so does the compiled graph on a stock checkpointer, with callbacks %j",
  async (callbacks) => {
    vi.useFakeTimers({ toFake: ["Date"] });
    onTestFinished(() => void vi.useRealTimers());
    await fc.assert(
      fc.asyncProperty(runnable, async (program) => {
        const { flow, finished, answerTo, isLeft, byCode } = build(program);
        const graph = flow.compile({ checkpointer: new MemorySaver() });
        let [input, values] = [inputOf(program), undefined];
        while (!values || values.__interrupt__) {
          values = await graph
            .invoke(input, { callbacks, configurable: { thread_id: "t" } })
            .catch((error) => void expect(error.message).toContain("planned"));
          const waits = values?.__interrupt__ ?? [];
          const question = waits.findLast(({ value }) => !isLeft(value));
          if (waits.length > 0 && !question)
            vi.setSystemTime(Math.min(...waits.map(({ value }) => Date.parse(value.dueAt))));
          input = question ? new Command({ resume: { [question.id]: answerTo(question.value) } }) : null;
        }
        const expected = interpret(program, inputOf(program));
        expect(values).toEqual({ ...expected.result, decisions: expect.any(Array), openIssues: [] });
        expect(finished).toHaveLength(byCode(expected.steps).length);
      }),
      { seed: seed + 1, numRuns: 20 * scale },
    );
  },
);
