// What people, time and mishaps do to a workflow. A new operation is one more record of OPERATIONS.
import fc from "fast-check";
import { behaviour, nameOf } from "../core/flow/reference.js";
import { subjectOf } from "./build.js";
import { chance, describeOptions, isStep, listNodes, listOf, lists, oneKindOf, reads, weighted } from "./flows.js";

/** An operation is generated before the run is known, so it chooses among what it finds by a number. */
const choose = (some, pick) => some[pick % some.length];
const pick = fc.nat(11);
const maybe = (percent, value) => fc.tuple(chance(percent), value).map(([given, it]) => (given ? it : undefined));

const hasEnded = ({ view }) => ["completed", "cancelled", "rolled_back"].includes(view.status);
const nameInCalls = (path) => path.replace(/\w+\[\d+\]\//g, "");

/** The paths of the waits that race with this one, and its own. */
export function listRivals(world, path) {
  const { name } = world.nodeAt(path);
  const race = listNodes(world.program.flow).find(
    ({ kind, cases }) => kind === "firstOf" && cases.some(([wait]) => wait.name === name),
  );
  return race?.cases.map(([wait]) => path.slice(0, -name.length) + wait.name) ?? [path];
}

/** Whether a wait, or one that races with it, has fallen due. */
export const isOver = (world, waiting, wait) =>
  waiting.some(
    (each) =>
      (each === wait || (each.step !== wait.step && listRivals(world, wait.step).includes(each.step))) &&
      Date.parse(each.dueAt) <= world.clock.now(),
  );

/** Each answer and event comes from a person of its own, by whom it is found in the audit. */
const nextPerson = (world) => `person${world.count("person", "")}`;

function composeAnswer(world, { kind, step, shown }, action, by) {
  const node = world.nodeAt(step);
  if (kind === "human") return behaviour.write({ name: by, writes: node.writes }, {});
  if (action === "reject") return { action, reason: "No." };
  // To change the sum of a call that is made again after an error would be to order a second payment.
  const isAgain = ({ place, slot, threw }) => threw && place === shown.args.place && slot === shown.args.slot;
  const canEdit = kind === "tool" ? !world.bank.standing.some(isAgain) : node.writes?.length > 0;
  if (action === "accept" || !canEdit) return { action: "accept" };
  if (kind === "tool") return { action, args: { amount: shown.args.amount + 100 } };
  return { action, output: behaviour.write({ name: by, writes: node.writes.map(nameOf) }, {}) };
}

async function answer(world, run, question, action) {
  const by = nextPerson(world);
  const value = composeAnswer(world, question, action, by);
  const words = `${by} answers ${question.step} of ${run.id} with ${JSON.stringify(value)}`;
  const outcome = await world.call(run, words, async (runs, call) => {
    // Whoever has accepted tries again first. If that counted, the call would run with too few people.
    for (const again of question.acceptedBy ?? [])
      await runs.answer(run.id, question.id, { action: "accept" }, { by: again }).catch(() => {});
    return runs.answer(run.id, question.id, value, { by, ...call });
  });
  if (wasAccepted(run, outcome, by)) run.answers.push({ question, value, by });
  return outcome;
}

async function send(world, run, name, subject) {
  const by = nextPerson(world);
  const value = behaviour.write({ name: by, writes: world.nodeAt(name).writes }, {});
  const words = `${by} sends ${name}${subject ? ` about ${subject}` : ""} to ${run.id}`;
  const outcome = await world.call(run, words, (runs, call) =>
    runs.send(run.id, name, value, { by, subject, ...call }),
  );
  if (wasAccepted(run, outcome, by))
    run.events.push({ step: world.nodeAt(name).name, subject, by, at: world.clock.now() });
  return outcome;
}

/** Answers a question or sends an event to a run that is busy, perhaps after a day. Gives the step that must go on. */
async function reachBusyRun(world, run, waiting, { pick, isLater }) {
  if (isLater) passTime(world, 1);
  const isOpen = (wait) => wait.kind !== "sleep" && !isOver(world, waiting, wait);
  const question = choose(waiting.filter(isOpen), pick);
  if (!question) return undefined;
  const { kind, id, step, subject } = question;
  const by = nextPerson(world);
  const value = composeAnswer(world, kind === "event" ? { ...question, kind: "human" } : question, "accept", by);
  world.story.push(`      ${by} ${kind === "event" ? "sends" : "answers"} ${step}`);
  if (kind === "event") {
    await world.api.send(run.id, nameInCalls(step), value, { by, subject });
    run.pending.push([run.events, { step: world.nodeAt(step).name, subject, by, at: world.clock.now() }]);
  } else {
    run.offered.push({ question, value, by });
    await world.api.answer(run.id, id, value, { by });
    run.pending.push([run.answers, { question, value, by }]);
  }
  // Nothing polls here, so a timer is noticed together with this outcome.
  const due = waiting.find(
    (wait) => wait.kind === "sleep" && !world.nodeAt(wait.step).races && isOver(world, waiting, wait),
  );
  return due?.step ?? (kind === "human" ? step : undefined);
}

function planMishap(world, { meanwhile, ...mishap }) {
  const act = (run, waiting) => reachBusyRun(world, run, waiting, meanwhile);
  world.mishap = { ...mishap, meanwhile: meanwhile && { body: meanwhile.body, act } };
}

/** A caller whose call crashed was promised nothing, but what was stored then counts. */
const wasAccepted = ({ audit }, outcome, by) =>
  outcome === "done" || (outcome === "crashed" && audit.some((entry) => entry.by === by));

const resume = (world, run) => world.call(run, `resume ${run.id}`, (runs, call) => runs.resume(run.id, call));

function passTime(world, days) {
  world.clock.advance(`${days}d`);
  world.story.push(`  ${days === 1 ? "a day passes" : `${days} days pass`}`);
}

/** Does whatever the run needs next. */
function proceed(world, run, { pick = 0, action = "accept" } = {}) {
  if (hasEnded(run)) return undefined;
  const { status, waiting } = run.view;
  const question = choose(waiting, pick);
  // A failed run may have open questions. Whoever looks after it resumes it as often as they answer.
  if (!question || (status !== "waiting" && pick % 4 < 2)) return resume(world, run);
  if (isOver(world, waiting, question) && pick % 4 < 3) return resume(world, run);
  if (question.kind === "event") return send(world, run, nameInCalls(question.step), question.subject);
  if (question.kind !== "sleep") return answer(world, run, question, action);
  passTime(world, 1);
  return resume(world, run);
}

const EDITS = {
  version: (node) => ({ version: (node.version ?? 0) + 1 }),
  prompt: (node) => (node.kind === "agent" ? { prompt: (node.prompt ?? 0) + 1 } : { reworded: !node.reworded }),
  reads: (_node, reads) => ({ reads }),
  presence: (node) => ({ removed: !node.removed }),
};

const edits = fc.record({ pick, reads, what: weighted([3, "version"], [3, "prompt"], [4, "reads"], [1, "presence"]) });

function deploy(world, { pick, what, reads }, keepsPrevious = false) {
  const program = structuredClone(world.program);
  const canEdit = ({ kind, writes, races }) =>
    what === "presence"
      ? !writes?.length && !races
      : what === "reads"
        ? kind !== "sleep"
        : ["step", "agent"].includes(kind);
  const nodes = listNodes(program.flow).filter(isStep).filter(canEdit);
  // An edit matters most to a step that has paid.
  const paid = nodes.filter(({ name }) => world.bank.standing.some(({ step }) => step === name));
  const node = (pick < 6 && choose(paid, pick)) || choose(nodes, pick);
  // A loop or a branch of a parallel may not be left empty.
  const isAlone = ({ flow, branches = [flow ?? []] }) =>
    branches.some((part) => part.includes(node) && part.every((each) => each === node || each.removed));
  if (!node || (what === "presence" && [program, ...listNodes(program.flow)].some(isAlone))) return;
  const change = EDITS[what](node, reads);
  Object.assign(node, change);
  world.story.push(`  deploy ${node.name} with ${JSON.stringify(change)}${keepsPrevious ? ", keeping previous" : ""}`);
  world.deploy(program, keepsPrevious);
}

/** A step or a container by its name, one execution of a step by its path, or every step that has paid. */
function chooseFrom({ audit, holds }, { pick, as }) {
  if (as === "payers") return [...new Set([...holds].map(({ step }) => step))];
  const paths = audit.filter(({ kind }) => kind === "step" || kind === "tool").map(({ step }) => step);
  const path = choose(paths, pick);
  if (!path) return [];
  return [as === "path" ? path : as === "name" ? nameInCalls(path) : path.split(/[[/]/)[0]];
}

function isNamedBy(from, world, run, { step, place }) {
  if (from.includes("[")) return place === world.placeAt(run, from);
  return listNodes([world.nodeAt(from)]).some(({ name }) => name === step);
}

async function rerun(world, earlier, { a, items, edit, forcing, keepAnswers, keepOriginal, reuse }) {
  if (edit) deploy(world, edit);
  const names = forcing ? chooseFrom(earlier, forcing) : [];
  const from = names.length > 0 && names;
  const input = { ...(a && { a }), ...(items && { items }) };
  const given = Object.entries({ from, keepAnswers, keepOriginal, reuse }).filter(([, value]) => value);
  const options = Object.fromEntries(given);
  const run = { ...world.describeRun({ ...earlier.input, ...input }, earlier), ...options };
  const named = [...earlier.holds].filter((payment) => names.some((name) => isNamedBy(name, world, earlier, payment)));
  run.holds = new Set([...earlier.holds].filter((payment) => !named.includes(payment)));
  run.kept = earlier.audit.filter(({ kind }) => kind === "answer");
  run.replaces = !keepOriginal && !hasEnded(earlier);
  if (run.replaces) run.events = earlier.events.filter(({ by }) => !earlier.audit.some(isTakenFrom(by)));
  const words = `rerun ${earlier.id} as ${run.id}  ${describeOptions({ ...input, ...options })}`;
  await world.call(run, words, (runs, call) => runs.rerun(earlier.id, { id: run.id, input, ...options, ...call }));
  if (world.runs.includes(run)) for (const payment of named) payment.isForced = true;
}

export const isTakenFrom = (person) => (entry) => entry.kind === "step" && entry.by === person;

const OPERATIONS = {
  proceed: {
    weight: 20,
    options: () => ({ pick, action: weighted([7, "accept"], [2, "edit"], [1, "reject"]) }),
    apply: proceed,
  },
  resume: { weight: 1, options: () => ({}), apply: resume },
  sendEarly: {
    weight: 2,
    options: () => ({ pick }),
    apply(world, run, { pick }) {
      const nodes = listNodes(world.program.flow);
      const node = choose(
        nodes.filter(({ kind }) => kind === "event"),
        pick,
      );
      if (!node) return undefined;
      const item = choose(run.input.items, pick) ?? "x";
      return send(world, run, node.name, subjectOf(node, { item0: item, item1: "x" }));
    },
  },
  time: {
    weight: 2,
    options: () => ({ days: weighted([1, 1], [2, 2]) }),
    apply: (world, _run, { days }) => passTime(world, days),
  },
  deploy: {
    weight: 4,
    options: () => ({ edit: edits, keepsPrevious: chance(30) }),
    apply: (world, _run, { edit, keepsPrevious }) => deploy(world, edit, keepsPrevious),
  },
  rerun: {
    weight: 9,
    options: () => ({
      a: maybe(35, weighted([2, "a2"], [1, "a1"])),
      items: maybe(30, lists),
      edit: maybe(30, edits),
      forcing: maybe(20, fc.record({ pick, as: weighted([3, "name"], [1, "path"], [1, "container"], [2, "payers"]) })),
      keepAnswers: chance(40),
      keepOriginal: chance(25),
      reuse: chance(50),
    }),
    apply: rerun,
  },
  cancel: {
    weight: 1,
    options: () => ({}),
    apply: (world, run) => world.call(run, `cancel ${run.id}`, (runs) => runs.cancel(run.id)),
  },
  rollback: {
    weight: 3,
    options: () => ({}),
    apply: (world, run) => world.call(run, `roll ${run.id} back`, (runs, call) => runs.rollback(run.id, call)),
  },
};

// Most calls make a handful of writes, and a few make dozens.
const writes = fc.oneof(
  { weight: 5, arbitrary: fc.integer({ min: 1, max: 6 }) },
  { weight: 1, arbitrary: fc.integer({ min: 1, max: 40 }) },
);

const mishaps = fc.record({
  /** It comes while the call's nth body is held busy. */
  meanwhile: maybe(50, fc.record({ body: weighted([3, 1], [2, 2], [1, 3]), pick, isLater: chance(30) })),
  crash: maybe(30, fc.record({ write: writes, side: weighted([1, "before"], [1, "after"]) })),
  interrupt: maybe(10, fc.record({ event: fc.integer({ min: 1, max: 6 }), by: weighted([2, "abort"], [1, "cancel"]) })),
});

/** `age` says which run an operation is for: 0 is the newest. */
export const scripts = fc.record({
  items: lists,
  mishap: mishaps,
  operations: listOf(
    fc.record({ what: oneKindOf(OPERATIONS), age: weighted([8, 0], [2, 1]), turn: pick, mishap: mishaps }),
    0,
    10,
  ),
});

/** A failure that `resume` gets past, as it does each planned fault. */
export const isPassing = ({ code, message }) =>
  code === "timeout" || /planned|maxFailures|Resume this run/.test(message);

/** Plays a script, and then brings each run as far as it can go. It yields after each operation. */
export async function* play(world, { items, mishap, operations }) {
  planMishap(world, mishap);
  while (world.runs.length === 0) {
    const run = world.describeRun({ items, a: "a1" });
    await world.call(run, `start ${run.id}  items ${items}`, (runs, call) =>
      runs.start(run.input, { id: run.id, ...call }),
    );
    yield;
  }
  for (const { what, age, turn, mishap } of operations) {
    planMishap(world, mishap);
    // Beside a rerun that kept its original, each gets its turn.
    const live = world.runs.filter((run) => !hasEnded(run));
    const run = live.length > 1 ? choose(live, turn) : (world.runs.at(-1 - age) ?? world.runs[0]);
    await OPERATIONS[what.kind].apply(world, run, what);
    yield;
  }
  world.mishap = {};
  for (const run of world.runs.toReversed()) {
    for (let turn = 0; !hasEnded(run) && (run.view.status !== "failed" || isPassing(run.view.error)); turn += 1) {
      if (turn === 200) throw new Error(`${run.id} never ends.`);
      const outcome = await proceed(world, run);
      yield;
      if (outcome !== "done") break;
    }
  }
}
