// Grows a flow by random edits, stops a run somewhere in it, and edits it again.
import fc from "fast-check";
import { expect, test } from "vitest";
import { z } from "zod";
import { DefinitionError, fact, openDatabase, output, parallel } from "../../../src/index.js";
import { goOn, INPUT, sketch } from "../../support/sketch.js";

const RUNS = Number(process.env.BATON_TEST_RUNS ?? 25);
const SEED = Number(process.env.BATON_TEST_SEED ?? 4);
const FIELDS = ["v", "w", "x", "y", "f", "g"];

const nodesOf = (flow) => flow.flatMap((node) => [node, ...(node.flows ?? []).flatMap(nodesOf)]);
const flowsOf = (flow) => [flow, ...nodesOf(flow).flatMap((node) => node.flows ?? [])];

/** A flaky step fails the first time that it is tried in a run. */
function build({ flow, result }, tried = new Set()) {
  const fields = {
    tags: output(z.array(z.string()), { merge: "union" }),
    y: output(z.string(), { merge: "escalate" }),
    g: fact(z.string(), { merge: "escalate" }),
  };
  const flowOf = ({ state, step, ask }) => {
    const itemOf = ({ type, name, reads = [], writes = [], flows, collect }) => {
      const inner = flows?.map((nodes) => nodes.map(itemOf));
      if (type === "parallel") return parallel(...inner);
      if (type === "branch") return state.branch(name, { reads, choose: () => "0", cases: { ...inner } });
      if (type === "repeat") return state.repeat(name, { flow: inner[0], reads, until: () => false, max: 2 });
      if (type === "forEach") return state.forEach(name, { over: "list", as: "item", flow: inner[0], collect });
      if (type === "human") return ask(name, reads.join(" "), writes.filter((field) => field !== "tags").join(" "));
      return step(name, reads.join(" "), writes.join(" "), {
        values: writes.includes("tags") ? { tags: [name] } : {},
        status: type === "draft" ? "needs_review" : undefined,
        fails: () => type === "flaky" && !tried.has(name) && tried.add(name),
      });
    };
    return flow.map(itemOf);
  };
  return sketch(flowOf, { fields, result: result.join(" ") });
}

function editor(numbers) {
  const pick = (options) => options[numbers.next().value % options.length];
  let names = 0;
  const newStep = () => ({
    type: pick(["step", "step", "step", "human", "human", "draft", "flaky"]),
    name: `s${names++}`,
    reads: [],
    writes: pick([[], ["tags"], ...FIELDS.map((field) => [field])]),
  });
  const aRead = () => pick([...FIELDS, ...FIELDS, "tags", "all", "item", "previousOutputs"]) + pick(["", "", "?"]);
  const insert = ({ flow }, node) => {
    const into = pick(flowsOf(flow));
    into.splice(pick([...into.keys(), into.length]), 0, node);
  };
  const aNode = ({ flow }, has) => pick(nodesOf(flow).filter(has)) ?? { reads: [], writes: [], flows: [] };
  const container = (spec) => {
    const type = pick(["parallel", "parallel", "branch", "repeat", "forEach"]);
    const flows = type === "parallel" || type === "branch" ? [[newStep()], [newStep()]] : [[newStep()]];
    insert(spec, { type, name: `c${names++}`, reads: [], flows });
  };
  const addRead = (spec) => aNode(spec, ({ reads }) => reads).reads.push(aRead());
  const growth = [
    container,
    (spec) => insert(spec, newStep()),
    (spec) => insert(spec, { ...newStep(), reads: [aRead()] }),
    addRead,
    addRead,
    (spec) => spec.result.push(aRead()),
    (spec) =>
      Object.assign(
        aNode(spec, ({ type }) => type === "forEach"),
        { collect: { all: pick(FIELDS) } },
      ),
  ];
  const upheaval = [
    (spec) => aNode(spec, ({ writes }) => writes).writes.push(pick(FIELDS)),
    (spec) => aNode(spec, ({ reads }) => reads?.length).reads.pop(),
    (spec) =>
      Object.assign(
        aNode(spec, () => true),
        { name: `r${names++}` },
      ),
    (spec) => aNode(spec, ({ type }) => type === "parallel" || type === "branch").flows.push([newStep()]),
    (spec) => aNode(spec, ({ type }) => type === "branch").flows.reverse(),
    (spec) => pick(flowsOf(spec.flow)).reverse(),
    (spec) => pick(flowsOf(spec.flow)).pop(),
    (spec) => insert(spec, pick(flowsOf(spec.flow)).shift() ?? newStep()),
  ];
  /** Tries edits until one gives another valid workflow. */
  const edit = (spec, edits) => {
    for (;;) {
      const edited = structuredClone(spec);
      pick(edits)(edited);
      try {
        if (JSON.stringify(edited) !== JSON.stringify(spec) && build(edited)) return edited;
      } catch (error) {
        if (!(error instanceof DefinitionError)) throw error;
      }
    }
  };
  return {
    pick,
    grow: (spec) => edit(spec, growth),
    change: (spec) => edit(spec, [...growth, ...growth, ...upheaval]),
  };
}

/** A step that reads only the input, put after one that the run has yet to finish anywhere. */
function harmlessEdit(spec, { completed }, pick, name) {
  const edited = structuredClone(spec);
  const isAhead = (node) => node.writes && !completed.some((path) => path.split("/").at(-1) === node.name);
  const flow = pick(flowsOf(edited.flow).filter((nodes) => nodes.some(isAhead))) ?? edited.flow;
  const at = flow.findIndex(isAhead);
  if (at >= 0) flow.splice(at + 1, 0, { type: "step", name, reads: ["given"], writes: [] });
  return edited;
}

async function toEnd(runs, started) {
  let run = started;
  for (let turns = 0; run.status !== "completed"; turns += 1) {
    expect(turns, run.error?.message).toBeLessThan(400);
    expect(run.error?.message ?? "Out of order.").toContain("Out of order.");
    run = await goOn(runs, run);
  }
  return run;
}

/** Earlier outputs are known by their steps alone, since a finished step may have gained a write. */
async function inputsOf(runs, { id }, after = 0) {
  const steps = (await runs.audit(id)).filter(({ kind, seq }) => kind === "step" && seq > after);
  return Object.fromEntries(
    steps.map(({ step, input }) => [
      step,
      { ...input, previousOutputs: input.previousOutputs?.map(({ step }) => step) },
    ]),
  );
}

function describeLoops(flow, names) {
  const describe = (node) =>
    node.type === "repeat" && names.includes(node.name)
      ? JSON.stringify(node)
      : describeLoops(node.flows?.flat() ?? [], names);
  return flow.map(describe).join("");
}

test("a run that goes on under edited code ends as one that started under it", { timeout: 900_000 }, async () => {
  const seen = { accepted: 0, refused: 0, compared: 0 };
  const property = fc.asyncProperty(
    fc.noShrink(fc.infiniteStream(fc.noBias(fc.nat()))),
    fc.context(),
    async (numbers, log) => {
      const { pick, grow, change } = editor(numbers);
      let spec = { flow: [{ type: "human", name: "last", reads: [], writes: [] }], result: [] };
      for (let edits = 0; edits < 16; edits += 1) spec = grow(spec);
      const db = await openDatabase(":memory:");
      const tried = new Set();
      const runsOn = (version) => db.tenant("acme").runs(build(version, tried));
      const stoppingEarly = () => {
        const controller = new AbortController();
        let events = pick([1, 2, 3, 4, 6, 99, 99, 99]);
        return { signal: controller.signal, onEvent: () => --events === 0 && controller.abort() };
      };
      let run = await runsOn(spec).start(INPUT, stoppingEarly());
      let [deployedAt, isPastChanged] = [0, false];
      log.log(JSON.stringify(spec));
      for (let turn = 0; turn < 10 && run.status !== "completed"; turn += 1) {
        const harmless = turn % 4 === 3;
        const edited = harmless ? harmlessEdit(spec, run.progress, pick, `h${turn}`) : change(spec);
        const audit = await db.tenant("acme").audit(run.id);
        const routed = audit.flatMap(({ kind, step }) => (kind === "route" ? step.split("/").at(-1) : []));
        try {
          const { status, progress } = run;
          run = await goOn(runsOn(edited), run, stoppingEarly());
          log.log(`${status} after ${progress.completed}: ${JSON.stringify(edited)}`);
          isPastChanged ||= describeLoops(spec.flow, routed) !== describeLoops(edited.flow, routed);
          [spec, deployedAt] = [edited, audit.length];
          seen.accepted += 1;
        } catch (error) {
          if (harmless || error.code !== "workflow_changed") throw error;
          seen.refused += 1;
          if (pick([true, false])) run = await goOn(runsOn(spec), run, stoppingEarly());
        }
        expect(run.error?.message ?? "Out of order.").toContain("Out of order.");
      }
      const runs = runsOn(spec);
      const [moved, fresh] = [await toEnd(runs, run), await toEnd(runs, await runs.start(INPUT))];
      // Rounds that ended under other code stay as they ran. Such a run need only end, with no read that misses.
      if (isPastChanged) return db.close();
      seen.compared += 1;
      expect(moved.progress.completed.sort()).toEqual(fresh.progress.completed.sort());
      expect(moved.result).toEqual(fresh.result);
      const [given, expected] = [await inputsOf(runs, moved, deployedAt), await inputsOf(runs, fresh)];
      for (const step of Object.keys(given)) expect(given[step], step).toEqual(expected[step]);
      await db.close();
    },
  );
  await fc.assert(property, { seed: SEED, numRuns: RUNS, endOnFailure: true });
  expect(Math.min(seen.accepted, seen.refused)).toBeGreaterThan(RUNS);
  expect(seen.compared).toBeGreaterThan(RUNS / 2);
});
