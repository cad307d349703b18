// What a step could have read at one visit of a past run, whether or not it read it then.

import { withholdCalls } from "../../../core/conversation/field.js";
import type { Message } from "../../../core/conversation/messages.js";
import { findCallPrefix, findNode, formatPrefix, listLoops } from "../../../core/flow/paths.js";
import type { WorkflowSpec } from "../../../core/flow/spec.js";
import { fieldNames } from "../../../core/state/field-refs.js";
import { joinNotes, type StepNotes, stillOpen } from "../../../core/state/notes.js";
import { filterEntries } from "../../../durable/audit/entries.js";
import type { Holdings } from "../../../durable/audit/holdings.js";
import type { Visit } from "../../../durable/audit/trace.js";

/** What the holdings of one run, branch, item or call leave out. */
interface Scope {
  notes: Partial<StepNotes>[];
  /** The branches, items or call whose notes have yet to join these. */
  inner: Scope[];
  /** The visit at which a round left out a write, and so cleared what came before it. */
  cleared: Map<string, number>;
}

function shareOutput({ path, output, spec, node }: Visit): StepNotes["previousOutputs"] {
  const shared = Object.entries(output).flatMap(([name, value]) => {
    const field = spec.fields[name];
    if (field?.sensitive) return [];
    const hasTurns = node.type === "step" && field?.layer === "conversation";
    return [[name, hasTurns ? withholdCalls(value as Message[]) : value]];
  });
  return [{ step: path, output: Object.fromEntries(shared) }];
}

/** `inner` are the notes of the branches, items or call that end at this visit. */
function listNotes(visit: Visit, inner: StepNotes): Partial<StepNotes>[] {
  const { node, result, entries } = visit;
  if (node.type === "call")
    return [{ ...inner, openIssues: stillOpen(inner.openIssues), previousOutputs: shareOutput(visit) }];
  if (!result) return [inner, ...filterEntries(entries, "merge")];
  const { decisions = [], openIssues = [], resolves = [], status } = result;
  const changes = [...resolves.map((id) => ({ resolved: id })), ...openIssues];
  return [{ decisions, openIssues: changes, previousOutputs: status === "failed" ? [] : shareOutput(visit) }];
}

/** It is told of a trace's visits in their order, and can be read before each. */
export class PastState {
  readonly #root: WorkflowSpec;
  readonly #scopes = new Map<Holdings, Scope>();

  constructor(root: WorkflowSpec) {
    this.#root = root;
  }

  #getScope(holdings: Holdings): Scope {
    let scope = this.#scopes.get(holdings);
    if (!scope) {
      scope = { notes: [], inner: [], cleared: new Map() };
      this.#scopes.set(holdings, scope);
      if (holdings.outer) this.#getScope(holdings.outer).inner.push(scope);
    }
    return scope;
  }

  /** The scopes that a read falls through, outermost first. */
  #listVisible(holdings: Holdings | undefined): Scope[] {
    return holdings ? [...this.#listVisible(holdings.around), this.#getScope(holdings)] : [];
  }

  #findRound(path: string): string | undefined {
    const round = listLoops(path).findLast(
      ([loop]) => findCallPrefix(loop) === findCallPrefix(path) && findNode(this.#root, loop)?.type === "repeat",
    );
    return round && formatPrefix(round[0], round[1]);
  }

  add(visit: Visit): void {
    const { node, path, holdings, index, output } = visit;
    const scope = this.#getScope(holdings);
    scope.notes.push(...listNotes(visit, joinNotes(scope.inner.splice(0).flatMap(({ notes }) => notes))));
    const omitted = "writes" in node ? fieldNames(node.writes).filter((name) => !(name in output)) : [];
    const round = omitted.length > 0 && this.#findRound(path);
    if (!round) return;
    for (const name of omitted)
      if (!holdings.get(name, index)?.writer?.startsWith(round)) scope.cleared.set(name, index);
  }

  read({ holdings, index }: Visit, name: string): unknown {
    const scopes = this.#listVisible(holdings);
    if (name === "decisions" || name === "openIssues" || name === "previousOutputs") {
      const notes = joinNotes(scopes.flatMap((scope) => scope.notes));
      return name === "openIssues" ? stillOpen(notes.openIssues) : notes[name];
    }
    const held = holdings.get(name, index);
    return held && scopes.every(({ cleared }) => (cleared.get(name) ?? -1) < held.since) ? held.value : undefined;
  }
}
