// What must hold after every operation. Each invariant yields a sentence for each breach that it finds in a run.
import { isDeepStrictEqual as isEqual } from "node:util";
import { digest } from "../core/flow/reference.js";
import { countApprovers, describeTerms } from "./agent.js";
import { describePayment } from "./bank.js";
import { RESULT } from "./build.js";
import { listNodes, listReads } from "./flows.js";
import { isOver, isPassing, isTakenFrom, listRivals } from "./operations.js";
import { pick } from "./replay.js";

const DAY = 86_400_000;
const show = JSON.stringify;
const stands = ({ undoneAt }) => !undoneAt;
const lineageOf = (run) => (run ? [run, ...lineageOf(run.parent)] : []);
const hasJust = (status, { view, before }) => view.status === status && before?.status !== status;
const isReplaced = (run, { runs }) => runs.some(({ parent, replaces }) => parent === run && replaces);

/** The payments whose receipts are in the results on the run's path. */
function listTaken({ path }, { bank }) {
  const receipts = path.visits.flatMap(({ entry }) => entry.decisions ?? []).map(({ settled }) => settled);
  return [...bank.payments.values()].filter(({ receipt }) => receipts.includes(`receipt ${receipt}`));
}

/** A step that failed and let the run go on has no result, and its own open issue speaks for what it did. */
const isOfFailedStep = (payment, run, world) =>
  run.path.visits.some(({ entry }) => entry.status === "failed" && world.placeAt(run, entry.step) === payment.place);

/** An issue that only says that the step failed does not say that its payment stands. */
function isNamed({ step, tool = "" }, { view, audit }) {
  const ofSteps = audit
    .flatMap(({ kind, openIssues = [] }) => (kind === "step" ? openIssues : []))
    .map(({ text }) => text);
  const issues = view.openIssues.filter(({ text }) => !ofSteps.includes(text));
  return issues.some((issue) => new RegExp(`\\b${step}\\b`).test(show(issue)) && issue.text.includes(tool));
}

/** Whether whoever looks at this run learns that the payment stands, or the run has yet to settle that. */
function accountsFor(payment, run, world) {
  const { status } = run.view;
  if (!run.holds.has(payment) || isReplaced(run, world)) return false;
  if (status === "rolled_back") return isNamed(payment, run);
  if (status !== "completed") return true;
  return listTaken(run, world).includes(payment) || isOfFailedStep(payment, run, world) || isNamed(payment, run);
}

/** Whether the flow puts one step's path wholly before another's. */
function precedes(first, second, world) {
  const [one, other] = [first, second].map((path) => path.split("/"));
  const fork = one.findIndex((segment, at) => segment !== other[at]);
  if (fork < 0) return false;
  const [early, late] = [world.nodeAt(one[fork]), world.nodeAt(other[fork])];
  // Two calls of one agent's sub-agents.
  if (!early)
    return (
      !world.nodeAt(first).together && one[fork].split("[")[0] === other[fork].split("[")[0] && one[fork] < other[fork]
    );
  if (early === late) return ["repeat", "machine"].includes(early.kind) && one[fork] < other[fork];
  const nodes = listNodes(world.program.flow);
  const branchOf = (branches, node) => branches.findIndex((branch) => listNodes(branch).includes(node));
  const areSiblings = nodes.some(({ branches = [] }) => {
    const [at, otherAt] = [branchOf(branches, early), branchOf(branches, late)];
    return at >= 0 && otherAt >= 0 && at !== otherAt;
  });
  return !areSiblings && nodes.indexOf(early) < nodes.indexOf(late);
}

export const INVARIANTS = {
  *"no effect stands twice"(run) {
    const standing = [...run.holds].filter(stands);
    for (const { place, slot } of standing) {
      const alike = standing.filter((other) => other.place === place && other.slot === slot);
      // A place comes up once in each round, and once for each of several equal items.
      const due = Math.max(1, ...lineageOf(run).map(({ reached }) => reached.get(place)?.size ?? 0));
      if (alike.length > due) yield `it stands on ${alike.map(describePayment).join(" and ")}`;
    }
  },

  *"a key is for one effect"(_run, { bank }) {
    yield* bank.complaints;
  },

  *"nothing stands that no path took and no issue names"(run, world) {
    for (const payment of [...run.holds].filter(stands))
      if (!payment.isForced && !isReplaced(run, world) && !world.runs.some((each) => accountsFor(payment, each, world)))
        yield `it is ${run.view.status}, and ${describePayment(payment)} is left behind`;
  },

  *"a run does not complete on an effect that was undone"(run, world) {
    if (!hasJust("completed", run)) return;
    for (const payment of listTaken(run, world)) if (!stands(payment)) yield `it took ${describePayment(payment)}`;
  },

  *"a rollback undoes each effect, or names one that has no undo"(run, world) {
    if (!hasJust("rolled_back", run)) return;
    for (const payment of [...run.asked, ...listTaken(run, world)].filter(stands))
      if (payment.undoable || !isNamed(payment, run)) yield `${describePayment(payment)} stands`;
  },

  *"a rollback undoes in reverse order"(run, world) {
    const begun = run.audit.findIndex(({ kind }) => kind === "rollback");
    const undos = run.audit.slice(begun).filter(({ kind }) => begun >= 0 && kind === "undo");
    // What may not have finished is undone first, wherever it stood.
    const finished = undos
      .map(({ step, undoes }) => ({ ...world.bank.payments.get(undoes), path: step }))
      .filter(
        ({ key, threw, inDoubt, undoneBy }) =>
          !threw && !inDoubt && undoneBy === run && run.asked.has(world.bank.payments.get(key)),
      );
    const isBefore = (one, other) =>
      one.path === other.path ? !world.nodeAt(one.path).together : precedes(one.path, other.path, world);
    for (const one of finished)
      for (const other of finished)
        if (one.askedAt < other.askedAt && one.undoneAt < other.undoneAt && isBefore(one, other))
          yield `${describePayment(one)} was undone before ${describePayment(other)}`;
  },

  *"runs.effects agrees with the bank, and with the other runs"(run, { bank, runs }) {
    for (const payment of run.asked)
      if (!run.effects.some(({ key }) => key === payment.key)) yield `it lacks ${describePayment(payment)}`;
    for (const effect of run.effects) {
      const payment = bank.payments.get(effect.key);
      const shared = runs.flatMap(({ effects }) => effects).filter(({ key }) => key === effect.key);
      if (shared.some(({ status }) => status !== effect.status)) yield `one effect is listed as ${show(shared)}`;
      if (!payment) {
        if (effect.status === "done") yield `the bank never heard of ${show(effect)}`;
        continue;
      }
      const unsure = payment.threw || payment.inDoubt;
      const fitting = stands(payment)
        ? ["done", unsure && "started"]
        : ["undone", ...(payment.inDoubt ? ["done", "started"] : [])];
      if (!fitting.includes(effect.status) || effect.tool !== payment.tool || effect.undoable !== payment.undoable)
        yield `${describePayment(payment)} ${stands(payment) ? "stands" : "is undone"}, and is listed as ${show(effect)}`;
    }
  },

  *"a rerun takes the place of a run that has not ended"(run) {
    const { status, replacedBy } = run.parent?.view ?? {};
    if (run.replaces && (!["cancelled", "rolled_back"].includes(status) || replacedBy !== run.id) && !run.before)
      yield `${run.parent.id} is ${status}, and replaced by ${replacedBy}`;
    if (run.keepOriginal && replacedBy === run.id) yield `it replaced ${run.parent.id} in spite of keepOriginal`;
  },

  *"a rerun does not reuse the result of other source text unasked"(run) {
    if (lineageOf(run).some(({ reuse }) => reuse)) return;
    for (const { node, entry } of run.path.visits) {
      if (node.kind !== "step" || entry.reusedFrom === undefined) continue;
      const { reworded = false } = listNodes(run.program.flow).find(({ name }) => name === node.name);
      if (reworded !== (entry.decisions ?? []).some(({ settled }) => settled === "reworded"))
        yield `it reused ${entry.step}`;
    }
  },

  *"a call that needs approval runs only as it was approved"(run, world) {
    for (const payment of run.asked) {
      const needed = payment.tool ? countApprovers(world.nodeAt(payment.step), payment.amount) : 0;
      if (needed === 0) continue;
      const approves = ({ question: { kind, shown }, value: { action, args } }) =>
        kind === "tool" && action !== "reject" && describeTerms({ ...shown.args, ...args }) === payment.terms;
      const accepted = [...run.answers, ...run.pending.flatMap(([list, given]) => (list === run.answers ? given : []))];
      accepted.push(...run.offered.filter(({ by }) => run.audit.some((entry) => entry.by === by)));
      const people = new Set(accepted.filter(approves).map(({ by }) => by)).size;
      if (people < needed) yield `${people} of ${needed} people approved ${describePayment(payment)}`;
    }
  },

  *"no branch waits for a busy one"(_run, { stuck }) {
    if (stuck) yield stuck;
  },

  *"only resume tries a failed step again"({ before, view, audit, wasResumed }) {
    if (before?.status !== "failed" || wasResumed || audit.some(({ kind }) => kind === "rollback")) return;
    const { step } = before.error;
    if (view.status === "failed" && view.error.step !== step) yield `its error has become ${show(view.error)}`;
    if (["waiting", "completed"].includes(view.status)) yield `it is ${view.status}`;
    if (view.progress.failures[step] > before.progress.failures[step] && !/maxFailures/.test(before.error.message))
      yield `${step} has failed again`;
  },

  *"no accepted answer is lost"(run) {
    for (const { question, by } of run.answers)
      if (!run.audit.some((entry) => entry.kind === "answer" && entry.by === by))
        yield `the audit lacks the answer of ${by} to ${question.step}`;
    for (const { node, entry } of run.path.visits) {
      const given = run.answers.findLast(
        ({ question }) => question.step === entry.step && isEqual(question.shown, entry.input),
      );
      if (node.kind === "human" && !node.deadline && given && !isEqual(entry.output, given.value))
        yield `${entry.step} gave ${show(entry.output)}, though ${given.by} answered ${show(given.value)}`;
    }
  },

  *"no accepted answer is asked for again"(run, { bank }) {
    for (const { kind, step, shown, acceptedBy } of run.view.waiting) {
      const isSame = ({ question }) =>
        question.kind === kind && question.step === step && question.shown.args?.slot === shown.args?.slot;
      const given = run.answers.findLast(isSame);
      if (!given || !isEqual(given.question.shown, shown) || acceptedBy?.includes(given.by)) continue;
      // A call that the model makes again, after an error or an undo, is a new call.
      const isSpent = ({ place, slot, threw, undoneAt }) =>
        place === shown.args?.place && slot === shown.args.slot && (threw || undoneAt);
      // A draft that was written anew, from other inputs, is a new draft.
      const since = run.audit.slice(run.audit.findIndex(({ by }) => by === given.by));
      const isRedone = since.some((entry) => entry.kind === "step" && entry.step === step && !entry.reused);
      if (![...bank.payments.values()].some(isSpent) && !(kind === "review" && isRedone))
        yield `${given.by} has answered ${step} about ${show(shown)}`;
    }
  },

  *"a rerun that keeps answers does not ask for them again"(run, world) {
    if (!run.keepAnswers || run.from || run.parent.audit.some(({ kind }) => kind === "rollback")) return;
    for (const { kind, step, shown } of run.view.waiting) {
      const isAlike = (path, values) => world.nodeAt(path) === world.nodeAt(step) && isEqual(values, shown);
      const given = new Set(run.kept.filter((entry) => isAlike(entry.step, entry.input)).map((entry) => entry.step));
      const reused = run.audit.filter(
        (entry) => entry.kind === "answer" && entry.reused && isAlike(entry.step, entry.input),
      );
      // In a race, only the answer that won that very race holds.
      if (world.nodeAt(step)?.races && (!given.has(step) || !isEqual(run.input.items, run.parent.input.items)))
        continue;
      if (kind === "human" && reused.length < given.size) yield `it asks ${step} about ${show(shown)}`;
    }
  },

  *"no accepted event is lost"(run, world) {
    for (const { step, subject, by, at } of run.events) {
      const isFor = (wait) =>
        world.nodeAt(wait.step).name === step &&
        wait.subject === subject &&
        !(world.nodeAt(step).keeps && Date.parse(wait.askedAt) - at >= DAY) &&
        !isOver(world, run.view.waiting, wait);
      if (run.view.status === "waiting" && run.view.waiting.some(isFor) && !run.audit.some(isTakenFrom(by)))
        yield `it waits for ${step}, which ${by} has sent`;
    }
  },

  *"a firstOf has all its waits open, or else has run one of them"({ view, audit }, world) {
    const restart = audit.findLastIndex(({ restarted }) => restarted);
    const settled = audit.slice(restart + 1).filter(({ kind }) => ["step", "answer", "deadline"].includes(kind));
    const [over, open] = [settled, view.waiting].map((some) => new Set(some.map(({ step }) => step)));
    for (const path of [...over, ...open].filter((each) => world.nodeAt(each)?.races)) {
      const rivals = listRivals(world, path).filter((rival) => rival !== path);
      if (rivals.some((rival) => over.has(rival))) yield `${path} goes on, though a rival has won`;
      if (!over.has(path) && restart < 0 && !rivals.every((rival) => open.has(rival))) yield `${path} waits alone`;
    }
  },

  *"each recorded input equals the replayed state"(run, { programs }) {
    for (const { node, entry, state } of run.path.visits) {
      const versions = programs.map(({ flow }) => listNodes(flow).find(({ name }) => name === node.name));
      if (!versions.some((version) => isEqual(entry.input, pick(state, listReads(version)))))
        yield `${entry.step} was given ${show(entry.input)}, and the state was ${show(state)}`;
    }
    const expected = pick(run.path.state, RESULT);
    if (run.view.status === "completed" && !isEqual(run.view.result, expected))
      yield `its result is ${show(run.view.result)}, and the state was ${show(expected)}`;
  },

  *"a step that starts again on the same inputs is not refused"(run, world) {
    const { step, message = "" } = run.view.error ?? {};
    if (run.parent || world.programs.length > 1 || run.view.status !== "failed" || !message.includes("from: ")) return;
    // Another run's rollback may have undone a part of what they share.
    if (world.runs.some(({ audit }) => audit.some(({ kind }) => kind === "rollback")) && /other calls/.test(message))
      return;
    const reason = digest(pick(run.path.states.get(step), listReads(world.nodeAt(step))));
    const earlier = [...run.asked].filter(({ place }) => place === world.placeAt(run, step));
    if (earlier.every((payment) => stands(payment) && payment.terms.endsWith(reason))) yield message;
  },

  *"a run fails only for a planned fault, a rejection, or a refusal that names the way forward"({ view }) {
    if (view.status !== "failed" || isPassing(view.error) || view.error.code === "rejected") return;
    if (!/\bfrom\b|\bprevious\b|\brerun\b/i.test(view.error.message)) yield show(view.error);
  },
};

/** Those that cost too much to check more than once, at the end of a history. */
export const FINAL_INVARIANTS = {
  async *"the audit verifies"({ id }, { api }) {
    const verdict = await api.verify(id);
    if (!verdict.ok) yield show(verdict);
  },
};
