// Generated flows, and what they should do, worked out with no part of Baton.
import { createHash } from "node:crypto";
import fc from "fast-check";

export const FIELDS = ["a", "b", "c"];
/** The quirks of steps that wait. An `earlyEvent` is sent before the run begins. */
export const EVENTS = ["event", "earlyEvent", "timedEvent"];
export const DEADLINES = ["timedHuman", "timedEvent"];
export const WAITS = ["human", "timedHuman", "sleep", ...EVENTS];
export const digest = (...parts) => createHash("md5").update(JSON.stringify(parts)).digest("hex").slice(0, 6);
export const dice = (sides, ...parts) => Number.parseInt(digest(...parts), 16) % sides;
export const nameOf = (slot) => slot.replace("?", "");

/** A called workflow has fields of the same names, and each stands for another of its caller's. */
export const inChild = (slot) => slot.replace(/\w/, (name) => FIELDS.at(FIELDS.indexOf(name) - 1));

/** How the generated steps, branches and loops behave. Each depends on its inputs alone. */
export const behaviour = {
  write: ({ name, writes }, inputs) =>
    Object.fromEntries(
      writes
        .filter((slot) => !slot.endsWith("?") || dice(2, name, slot, inputs))
        .map((slot) => [nameOf(slot), digest(name, slot, inputs)]),
    ),
  /** Whether a wait is left until its time has come. */
  isLeft: ({ name, quirk, isIdle }, inputs) =>
    isIdle || quirk === "sleep" || (DEADLINES.includes(quirk) && dice(2, name, inputs) === 0),
  otherwise: (node, inputs) => behaviour.write({ ...node, name: `${node.name} late` }, inputs),
  choose: ({ name, cases }, inputs) => dice(cases.length, name, inputs),
  until: ({ name }, inputs) => dice(3, name, inputs) === 0,
  next: ({ name, edges }, state, inputs) => edges[state][dice(edges[state].length, name, state, inputs)],
  hasUndo: ({ name }) => dice(4, name) > 0,
  merge: (values) => values.join("+"),
};

/** For machines of three states, which start in the first: where each may lead. */
export const edges = fc.constantFrom(
  [[1, 2], [0, 2], []],
  [[1], [1, 2], []],
  [[1], [0, 2], []],
  [[1, 2], [], []],
  [[0, 1, 2], [2], []],
);

const slots = (optionalIn) =>
  fc
    .uniqueArray(fc.constantFrom(...FIELDS), { maxLength: 2 })
    .chain((names) =>
      fc.tuple(...names.map((name) => fc.nat(9).map((roll) => (roll < optionalIn ? `${name}?` : name)))),
    );

const { flow } = fc.letrec((tie) => {
  const depth = { depthIdentifier: "flow", maxDepth: 3 };
  const flows = fc.array(tie("flow"), { minLength: 2, maxLength: 3 });
  const kind = (name) => fc.constant(name);
  const quirk = fc.constantFrom("none", "none", "none", "slow", "slow", "slow", "fails", "fails", "review", ...WAITS);
  const rival = (quirks, more?) =>
    fc
      .tuple(
        fc.record({ kind: kind("step"), reads: slots(7), writes: slots(3), quirk: fc.constantFrom(...quirks) }),
        tie("flow"),
      )
      .map(([wait, rest]) => [{ ...wait, races: true, ...more }, ...rest]);
  // The first case wins unless its wait is left. Then the sleep does, which is due before any deadline.
  const rivals = fc.tuple(
    rival(WAITS.filter((each) => each !== "sleep")),
    rival(["sleep"]),
    rival(DEADLINES, { isIdle: true }),
  );
  return {
    flow: fc.array(tie("node"), { maxLength: 3, size: "max" }),
    node: fc.oneof(
      depth,
      { weight: 3, arbitrary: fc.record({ kind: kind("step"), reads: slots(5), writes: slots(3), quirk }) },
      fc.record({ kind: kind("call"), reads: slots(4), writes: slots(7), flow: tie("flow") }),
      fc.record({ kind: kind("parallel"), branches: flows }),
      fc.record({ kind: kind("branch"), reads: slots(7), cases: flows }),
      fc.record({ kind: kind("firstOf"), to: fc.constantFrom(undefined, ...FIELDS), cases: rivals }),
      fc.record({ kind: kind("repeat"), reads: slots(7), flow: tie("flow"), max: fc.integer({ min: 1, max: 2 }) }),
      fc.record({
        kind: kind("machine"),
        reads: slots(7),
        to: fc.constantFrom(undefined, ...FIELDS),
        cases: fc.array(tie("flow"), { minLength: 3, maxLength: 3 }),
        edges,
        max: fc.integer({ min: 2, max: 4 }),
      }),
      fc.record({
        kind: kind("forEach"),
        flow: tie("flow"),
        from: fc.constantFrom("item", "a?", "b"),
        to: fc.constantFrom(...FIELDS),
      }),
    ),
  };
});

/** The options of `state.machine`, apart from `keep`. */
export function describeMachine(node, reads, flowOf) {
  const states = node.edges.map((to, at) => {
    const choose = (inputs) => String(behaviour.next(node, at, inputs));
    return { flow: flowOf(node.cases[at]), next: to.length > 0 ? { reads, to: to.map(String), choose } : undefined };
  });
  return { start: "0", as: node.to, max: node.max, states: { ...states } };
}

export const partsOf = (node) => node.branches ?? node.cases ?? (node.flow ? [node.flow] : []);

export const programs = fc
  .record({ flow, input: fc.subarray(FIELDS), result: slots(5), items: fc.nat(3) })
  .map((generated) => {
    const program = JSON.parse(JSON.stringify(generated));
    let count = 0;
    const label = (nodes, inItem) => {
      for (const node of nodes) {
        node.name = `n${count++}`;
        if (node.quirk === "sleep") node.writes = [];
        if (node.kind === "firstOf")
          for (const [wait] of node.cases) wait.reads = wait.reads.filter((slot) => nameOf(slot) !== node.to);
        if (node.kind === "step" && inItem) node.reads.push("item");
        for (const part of partsOf(node)) label(part, node.kind === "forEach" || (inItem && node.kind !== "call"));
      }
    };
    label(program.flow, false);
    return program;
  });

export const writesIn = (nodes) =>
  nodes.flatMap((node) => [
    ...(node.writes ?? []).map(nameOf),
    ...(node.to ? [node.to] : []),
    ...(node.kind === "call" ? [] : partsOf(node).flatMap(writesIn)),
  ]);

/**
 * A scope is `{ seen, own, round }`: the values it can read, the ones it wrote or cleared itself, and the fields
 * written in the current round, if it is in a loop.
 */
export function write(scope, values) {
  const written = Object.keys(values).filter((name) => values[name] !== undefined);
  const round = scope.round && [...new Set([...scope.round, ...written])].sort();
  return { seen: { ...scope.seen, ...values }, own: { ...scope.own, ...values }, round };
}

export function afterStep(node, scope, output) {
  const stale = node.writes.map(nameOf).filter((name) => scope.round && !scope.round.includes(name));
  return write(scope, { ...Object.fromEntries(stale.map((name) => [name, undefined])), ...output });
}

export function joined(scope, ends, merge) {
  const touched = [...new Set(ends.flatMap(({ own }) => Object.keys(own)))];
  const claimsOn = (name) => ends.map(({ own }) => own[name]).filter((value) => value !== undefined);
  return write(
    scope,
    Object.fromEntries(touched.map((name) => [name, claimsOn(name).length ? merge(name, claimsOn(name)) : undefined])),
  );
}

export const afterLoop = (outer, end) => ({
  ...end,
  round: outer.round && [...new Set([...outer.round, ...end.all])].sort(),
});
export const nextRound = (scope) => ({ ...scope, round: [] });
export const inCase = ({ to }, scope, choice) => write(scope, to ? { [to]: choice } : {});
const forItem = (scope, item) => ({ ...scope, seen: { ...scope.seen, item }, own: {} });

/** The result, and every step's path and input. It `isUnsure` if a machine is left without a value that may be needed. */
export function interpret(program, input) {
  const steps = {};
  let isUnsure = false;
  const read = (wanted, { seen }) =>
    Object.fromEntries(wanted.map(nameOf).flatMap((name) => (seen[name] === undefined ? [] : [[name, seen[name]]])));
  const runFlow = (nodes, scope, prefix) => nodes.reduce((now, node) => runNode(node, now, prefix), scope);

  function runNode(node, scope, prefix) {
    const path = prefix + node.name;
    if (node.kind === "step") {
      steps[path] = read(node.reads, scope);
      const give = behaviour.isLeft(node, steps[path]) ? behaviour.otherwise : behaviour.write;
      return afterStep(node, scope, give(node, steps[path]));
    }
    if (node.kind === "call") {
      const given = Object.entries(read(node.reads, scope)).map(([name, value]) => [inChild(name), value]);
      const { seen } = runFlow(node.flow, { seen: Object.fromEntries(given), own: {} }, `${path}/`);
      const taken = node.writes.map(nameOf).map((name) => [name, seen[inChild(name)]]);
      return afterStep(node, scope, Object.fromEntries(taken.filter(([, value]) => value !== undefined)));
    }
    if (node.kind === "branch")
      return runFlow(node.cases[behaviour.choose(node, read(node.reads, scope))], scope, prefix);
    if (node.kind === "firstOf") {
      const [[wait]] = node.cases;
      const choice = behaviour.isLeft(wait, read(wait.reads, scope)) ? "1" : "0";
      return runFlow(node.cases[choice], inCase(node, scope, choice), prefix);
    }
    if (node.kind === "parallel") {
      const ends = node.branches.map((branch) => runFlow(branch, { ...scope, own: {} }, prefix));
      const contested = (name) => node.branches.filter((branch) => writesIn(branch).includes(name)).length > 1;
      return joined(scope, ends, (name, values) => (contested(name) ? behaviour.merge(values) : values[0]));
    }
    if (node.kind === "forEach") {
      const ends = input.items.map((item, index) => runFlow(node.flow, forItem(scope, item), `${path}[${index}]/`));
      const collected = ends.flatMap((end) => Object.values(read([node.from], end)));
      return write(
        joined(scope, ends, (_, values) => behaviour.merge(values)),
        { [node.to]: collected },
      );
    }
    const all = [];
    for (let visit = 0, state = 0, now = scope; node.kind === "machine"; visit += 1) {
      now = runFlow(node.cases[state], nextRound(inCase(node, now, String(state))), `${path}[${visit}]/`);
      all.push(...now.round, ...(node.to ? [node.to] : []));
      state = behaviour.next(node, state, read(node.reads, now));
      if (state !== undefined && visit + 1 < node.max) continue;
      isUnsure ||= state !== undefined && writesIn([node]).some((name) => now.seen[name] === undefined);
      return afterLoop(scope, { ...now, all });
    }
    for (let round = 0, now = scope; ; round += 1) {
      now = runFlow(node.flow, nextRound(now), `${path}[${round}]/`);
      all.push(...now.round);
      if (behaviour.until(node, read(node.reads, now)) || round + 1 === node.max)
        return afterLoop(scope, { ...now, all });
    }
  }
  const result = read(program.result, runFlow(program.flow, { seen: input, own: {} }, ""));
  return { result, steps, isUnsure };
}

/** Tries every choice, omission and number of rounds or items, and says whether any required read would miss. */
export function canMiss(program) {
  let missed = false;
  const read = (wanted, { seen }) => {
    missed ||= wanted.some((slot) => !slot.endsWith("?") && seen[slot] === undefined);
  };
  const key = ({ seen, own, round }) =>
    JSON.stringify([FIELDS.map((name) => [seen[name], name in own, own[name]]), round]);
  const distinct = (scopes) => [...new Map(scopes.map((scope) => [key(scope), scope])).values()];
  const product = (lists) =>
    lists.reduce((all, list) => all.flatMap((some) => list.map((one) => [...some, one])), [[]]);
  const valuesFor = (some) =>
    product(some.map((slot) => (slot.endsWith("?") ? [[], [[nameOf(slot), 1]]] : [[[slot, 1]]]))).map((entries) =>
      Object.fromEntries(entries.flat()),
    );
  const tryFlow = (nodes, scope) =>
    nodes.reduce((scopes, node) => distinct(scopes.flatMap((now) => tryNode(node, now))), [scope]);

  function tryNode(node, scope) {
    if (node.kind === "parallel") {
      return product(node.branches.map((branch) => tryFlow(branch, { ...scope, own: {} }))).map((ends) =>
        joined(scope, ends, () => 1),
      );
    }
    if (node.kind === "forEach") {
      const ends = tryFlow(node.flow, forItem(scope, 1));
      for (const end of ends) read([node.from], end);
      return [scope, ...ends.map((end) => joined(scope, [end], () => 1))].map((now) => write(now, { [node.to]: 1 }));
    }
    if (node.kind === "repeat") {
      const exits = [];
      for (let round = 0, scopes = [{ ...scope, all: [] }]; round < node.max; round += 1) {
        scopes = scopes.flatMap((now) =>
          tryFlow(node.flow, nextRound(now)).map((end) => ({ ...end, all: [...now.all, ...end.round] })),
        );
        for (const end of scopes) read(node.reads, end);
        exits.push(...scopes.map((end) => afterLoop(scope, end)));
      }
      return exits;
    }
    if (node.kind === "machine") {
      const [exits, visits] = [[], new Map([["", [0, { ...scope, all: node.to ? [node.to] : [] }]]])];
      for (const [state, now] of visits.values()) {
        for (const end of tryFlow(node.cases[state], nextRound(inCase(node, now, 1)))) {
          const left = { ...end, all: [...new Set([...now.all, ...end.round])].sort() };
          if (node.edges[state].length === 0) exits.push(afterLoop(scope, left));
          else read(node.reads, end);
          for (const next of node.edges[state]) visits.set(`${next} ${key(left)} ${left.all}`, [next, left]);
        }
      }
      return exits;
    }
    if (node.kind === "firstOf") return node.cases.flatMap((taken) => tryFlow(taken, inCase(node, scope, 1)));
    read(node.reads, scope);
    if (node.kind === "branch") return node.cases.flatMap((taken) => tryFlow(taken, scope));
    // A called workflow is checked alone, for every input that it declares.
    for (const seen of node.kind === "call" ? valuesFor(node.reads.map(inChild)) : [])
      for (const end of tryFlow(node.flow, { seen, own: {} })) read(node.writes.map(inChild), end);
    return valuesFor(node.writes).map((output) => afterStep(node, scope, output));
  }
  const start = { seen: Object.fromEntries(program.input.map((name) => [name, 1])), own: {} };
  for (const end of tryFlow(program.flow, start)) read(program.result, end);
  return missed;
}
