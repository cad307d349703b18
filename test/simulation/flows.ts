// Generated flows, as plain data. A new kind needs a record here, in build.ts and, unless it is a step, in replay.ts.
import fc from "fast-check";
import { edges, partsOf, writesIn } from "../core/flow/reference.js";

/** Takes `[weight, value]` pairs, and shrinks to the first value. */
export function weighted(...pairs) {
  const values = pairs.flatMap(([weight, value]) => Array(weight).fill(value));
  return fc.nat(values.length - 1).map((at) => values[at]);
}

export const chance = (percent) => weighted([100 - percent, false], [percent, true]);
export const listOf = (item, minLength, maxLength) => fc.array(item, { minLength, maxLength, size: "max" });

/** One of a table's kinds, by their weights, with the options that it takes. */
export function oneKindOf(kinds, given?, constraints = {}) {
  const choices = Object.entries(kinds).map(([kind, { weight, options }]) => ({
    weight,
    arbitrary: fc.record({ kind: fc.constant(kind), ...options(given) }),
  }));
  return fc.oneof({ withCrossShrink: true, ...constraints }, ...choices);
}

export const lists = weighted([3, "x"], [4, "xy"], [2, "yx"], [1, "y"], [1, "xx"], [1, "zxy"], [1, ""]).map((text) => [
  ...text,
]);

// Steps meet most often at "b", which has no value until one of them writes it.
export const reads = weighted([2, []], [5, ["b"]], [2, ["a"]], [2, ["a", "b"]], [1, ["c"]], [1, ["b", "list"]]);
const writes = weighted([2, []], [6, ["b"]], [1, ["a"]], [1, ["b?"]], [1, ["c"]], [1, ["b", "c?"]]);
const deadline = weighted([3, undefined], [1, "fails"], [1, "otherwise"]);

const attempts = {
  reads,
  writes,
  /** How many of its first attempts fail, for each item. */
  fails: weighted([11, 0], [7, 1], [2, 2]),
  failsAfterActing: chance(60),
  continues: chance(45),
  retries: chance(15),
  review: chance(12),
  slow: chance(30),
  undoFails: chance(10),
};

const STEPS = {
  step: { weight: 10, options: () => ({ ...attempts, undo: chance(70) }) },
  agent: {
    weight: 6,
    options: () => ({
      ...attempts,
      /** `refund` has an undo, and `wire` has none. */
      calls: listOf(weighted([1, "refund"], [1, "wire"]), 1, 2),
      together: chance(30),
      approve: weighted([3, false], [1, true], [1, "over 50"]),
      deadline: chance(25),
      /** When it starts afresh, it "varies": it looks something up first, or stops doing so, and picks other sums. */
      lookup: weighted([2, undefined], [1, "first"], [3, "varies"]),
      toolThrows: weighted([6, undefined], [1, "and is called again"], [1, "and is left"]),
      offline: chance(20),
    }),
  },
  human: { weight: 3, options: () => ({ reads, writes, deadline }) },
  event: { weight: 2, options: () => ({ reads, writes, deadline, keeps: chance(30) }) },
  sleep: { weight: 1, options: () => ({}) },
};

const CONTAINERS = {
  parallel: { weight: 2, options: (flow) => ({ branches: listOf(flow, 2, 2) }) },
  branch: { weight: 3, options: (flow) => ({ reads, cases: listOf(flow, 2, 2) }) },
  firstOf: { weight: 3, options: (flow) => ({ names: chance(50), cases: listOf(caseOf(flow), 2, 3) }) },
  repeat: { weight: 2, options: (flow) => ({ reads, flow, max: weighted([1, 1], [1, 2]), clears: chance(40) }) },
  machine: {
    weight: 2,
    options: (flow) => ({ reads, names: chance(50), cases: listOf(flow, 3, 3), edges, max: weighted([1, 2], [2, 4]) }),
  },
  forEach: {
    weight: 2,
    options: (flow) => ({
      flow,
      collect: chance(40),
      oneByOne: chance(30),
      maxFailures: weighted([2, undefined], [2, 0], [1, 1]),
    }),
  },
  call: { weight: 1, options: (flow) => ({ reads, writes, flow }) },
};

/** A node of one kind, with some of its options fixed. */
const nodeWith = (kind, fixed, flow?) =>
  oneKindOf({ [kind]: { ...STEPS, ...CONTAINERS }[kind] }, flow).map((node) => ({ ...node, ...fixed }));

const anyWait = () => fc.oneof(...["human", "human", "event", "sleep"].map((kind) => nodeWith(kind, {})));

const caseOf = (flow) =>
  fc
    .tuple(anyWait(), chance(60), flow)
    .map(([wait, goesOn, rest]) => [{ ...wait, races: true }, ...(goesOn ? rest : [])]);

/** A loop that is sure to start its items again, with another "b". Chance alone seldom builds one. */
function batchOf(flow) {
  const flaky = { writes: ["b"], fails: 1, failsAfterActing: true, continues: true, retries: false };
  const failing = fc.oneof(nodeWith("step", flaky), nodeWith("agent", { ...flaky, lookup: "varies" }));
  const rest = fc.oneof(
    flow,
    fc.tuple(nodeWith("branch", { reads: ["b"] }, flowOf(0, 2))),
    fc.tuple(nodeWith("repeat", {}, flowOf(0, 1))),
  );
  return fc
    .tuple(nodeWith("forEach", { maxFailures: 0 }, rest), failing, weighted([3, 0], [1, 1]))
    .map(([loop, step, at]) => ({ ...loop, flow: loop.flow.toSpliced(at, 0, step) }));
}

/** A branch that waits at once, beside one that may be busy or fail. Chance alone seldom builds that either. */
function waitBeside(flow) {
  return fc.tuple(nodeWith("parallel", {}, flow), anyWait()).map(
    ([
      {
        branches: [one, other],
        ...node
      },
      first,
    ]) => ({ ...node, branches: [one, [first, ...other]] }),
  );
}

function flowOf(depth, maxLength) {
  if (depth === 0) return listOf(oneKindOf(STEPS), 1, maxLength);
  const inner = fc.oneof({ withCrossShrink: true }, flowOf(0, 2), flowOf(depth - 1, 2));
  const node = fc.oneof(
    { withCrossShrink: true },
    { weight: 5, arbitrary: oneKindOf(STEPS) },
    { weight: 4, arbitrary: oneKindOf(CONTAINERS, inner) },
    { weight: 2 * (depth - 1), arbitrary: batchOf(inner) },
    { weight: 1, arbitrary: waitBeside(inner) },
  );
  return listOf(node, 1, maxLength);
}

export const listNodes = (flow) => flow.flatMap((node) => [node, ...partsOf(node).flatMap(listNodes)]);
export const isStep = ({ kind }) => kind in STEPS;

/** Names each node, and gives it the fields of the items around it. */
function label(flow, names, items) {
  for (const node of flow) {
    Object.assign(node, { name: `${node.kind}${names.next++}`, items, raced: [] });
    if (node.collect) node.to = "list";
    if (node.names) node.to = "c";
    const within = node.kind === "forEach" ? [...items, `item${items.length}`] : items;
    for (const part of partsOf(node)) label(part, names, within);
  }
}

/** A node may not read what a sibling branch writes, whatever reads a deploy gives it. */
function markRaces(flow) {
  for (const { branches = [] } of listNodes(flow)) {
    for (const branch of branches) {
      const written = branches.filter((other) => other !== branch).flatMap(writesIn);
      for (const node of listNodes(branch)) node.raced.push(...written);
    }
  }
  for (const node of listNodes(flow)) {
    if (node.collect && node.raced.includes("b")) node.collect = node.to = undefined;
    if (node.names && node.kind === "firstOf") for (const [wait] of node.cases) wait.raced.push(node.to);
  }
}

/** Every program is one that `workflow()` accepts. */
export const programs = fc.record({ flow: flowOf(2, 3), rollsBack: chance(15) }).map((generated) => {
  const program = JSON.parse(JSON.stringify(generated));
  label(program.flow, { next: 1 }, []);
  markRaces(program.flow);
  return program;
});

/** The fields that a node reads. All but its items are optional. */
export const listReads = ({ reads = [], raced, items }) => [
  ...reads.filter((field) => !raced.includes(field)),
  ...items,
];

/** A record's options in words, without those that are off. */
export function describeOptions(options) {
  return Object.entries(options)
    .filter(([name, value]) => (Array.isArray(value) ? value.length > 0 : value || (value === 0 && /^max/.test(name))))
    .map(([name, value]) => (value === true ? name : `${name} ${value}`))
    .join("; ");
}

export function describeFlow(flow, indent = "  ") {
  return flow.flatMap((node) => {
    const { kind, name, items, raced, flow, branches, cases, to, ...options } = node;
    const parts = partsOf(node).flatMap((part, at) =>
      flow ? describeFlow(part, `${indent}  `) : [`${indent}  ${at}:`, ...describeFlow(part, `${indent}    `)],
    );
    return [`${indent}${name}  ${describeOptions({ ...options, reads: node.reads && listReads(node) })}`, ...parts];
  });
}
