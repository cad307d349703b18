// Lays a run's audit over its program, with no part of Baton: the path that the run is on, and what each node could read.
import { afterLoop, afterStep, inCase, joined, nameOf, nextRound, write, writesIn } from "../core/flow/reference.js";
import { merge, toChild } from "./build.js";
import { listReads } from "./flows.js";

/** By path, without what an item did before it was started again. */
function groupEntries(audit) {
  const entries = new Map();
  for (const entry of audit) {
    for (const index of entry.restarted ?? [])
      for (const path of entries.keys()) if (path.startsWith(`${entry.step}[${index}]/`)) entries.delete(path);
    if (entry.step) entries.set(entry.step, [...(entries.get(entry.step) ?? []), entry]);
  }
  return entries;
}

const keepDefined = (pairs) => Object.fromEntries(pairs.filter(([, value]) => value !== undefined));
export const pick = (values, fields) => keepDefined(fields.map((field) => [field, values[field]]));

/** Gives the last `state`, the `states` that steps meet, and `{ node, entry, state }` for the path's `visits`. */
export function replay(program, audit) {
  const entries = groupEntries(audit);
  const find = (path, kind) => (entries.get(path) ?? []).filter((entry) => entry.kind === kind);
  const [visits, states] = [[], new Map()];
  const follow = (flow, start, prefix) =>
    flow.reduce((scope, node) => (FOLLOWERS[node.kind] ?? followStep)(node, scope, prefix + node.name, prefix), start);

  function followStep(node, scope, path) {
    const entry = find(path, "step").at(-1);
    states.set(path, scope.seen);
    if (!entry) return scope;
    const review = find(path, "answer").findLast(({ questionKind }) => questionKind === "review");
    const output = { ...entry.output, ...(entry.status === "needs_review" && review?.output) };
    visits.push({ node, entry, state: scope.seen });
    return afterStep({ writes: node.writes ?? [] }, scope, output);
  }

  const FOLLOWERS = {
    parallel: (node, scope, _path, prefix) =>
      joined(
        scope,
        node.branches.map((branch) => follow(branch, { ...scope, own: {} }, prefix)),
        merge,
      ),
    branch(node, scope, path, prefix) {
      const entry = find(path, "route").at(-1);
      if (!entry) return scope;
      visits.push({ node, entry, state: scope.seen });
      return follow(node.cases[entry.choice], scope, prefix);
    },
    firstOf(node, scope, path, prefix) {
      const { choice } = find(path, "route").at(-1) ?? {};
      return choice ? follow(node.cases[choice], inCase(node, scope, choice), prefix) : scope;
    },
    repeat(node, scope, path) {
      const cleared = Object.fromEntries((node.clears ? writesIn(node.flow) : []).map((field) => [field, undefined]));
      const all = [];
      for (let round = 0, now = scope; ; round += 1) {
        now = follow(node.flow, nextRound(write(now, cleared)), `${path}[${round}]/`);
        all.push(...now.round);
        const entry = find(path, "route")[round];
        if (entry) visits.push({ node, entry, state: now.seen });
        if (entry?.choice !== "again") return afterLoop(scope, { ...now, all });
      }
    },
    machine(node, scope, path) {
      const [routes, all] = [find(path, "route"), []];
      let now = { ...scope, round: scope.round ?? [] };
      for (const [visit, { choice }] of routes.entries()) {
        if (choice === "(end)") break;
        now = follow(node.cases[choice], nextRound(inCase(node, now, choice)), `${path}[${visit}]/`);
        all.push(...now.round, ...(node.to ? [node.to] : []));
        const entry = routes[visit + 1];
        if (entry && node.edges[choice].length > 0) visits.push({ node, entry, state: now.seen });
      }
      return afterLoop(scope, { ...now, all });
    },
    forEach(node, scope, path) {
      const ends = audit[0].input.items.map((item, index) => {
        const seen = { ...scope.seen, [`item${node.items.length}`]: item };
        return follow(node.flow, { ...scope, seen, own: {} }, `${path}[${index}]/`);
      });
      return write(joined(scope, ends, merge), node.collect ? { list: ends.flatMap(({ seen }) => seen.b ?? []) } : {});
    },
    call(node, scope, path) {
      const given = keepDefined(listReads(node).map((field) => [toChild(field), scope.seen[field]]));
      const { seen } = follow(node.flow, { seen: given, own: {} }, `${path}/`);
      return afterStep(node, scope, keepDefined(node.writes.map(nameOf).map((field) => [field, seen[toChild(field)]])));
    },
  };

  return { state: follow(program.flow, { seen: audit[0].input, own: {} }, "").seen, states, visits };
}
