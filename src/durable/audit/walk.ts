// Lays a history over a flow. Only this file knows the kinds of flow item: readers go by `Pass.work` and `Part.kind`.

import { findAgentPath, findCallPrefix, formatPrefix, listLoops } from "../../core/flow/paths.js";
import {
  type CallSpec,
  type FlowSpec,
  listQualifiedSteps,
  listRivals,
  listSubAgents,
  type MachineSpec,
  type NodeSpec,
  nameInPath,
  type RepeatSpec,
  type WorkflowSpec,
} from "../../core/flow/spec.js";
import { END, findState } from "../../core/flow/states.js";
import { type AuditEntry, type EntryOf, filterEntries } from "./entries.js";

/** How far the run has got at one path. */
export interface Position {
  /** A draft is a step's output that is saved and awaits review. */
  status?: "draft" | "completed";
  /** The last choice of a branch or a loop, and how many it has made. */
  choice?: string;
  choices?: number;
}

/** One way through a node. A `repeat` has one for each round, and a machine one for its entry and each visit. */
export interface Pass {
  node: NodeSpec;
  path: string;
  /** The node's own work. A `choice` comes before its parts, and all others after them. */
  work: "step" | "choice" | "gate" | "join" | "return";
  /** The flows that the run has entered within it. */
  parts: Part[];
  /** In place of `parts`, where a list that the run held says how many there are. The last to begin is `begun - 1`. */
  items?: { over: string; as: string; begun: number; follow(index: number): Part };
  /** Whether the run has come to the node's own work. */
  arrived: boolean;
  ended: boolean;
  entries: AuditEntry[];
  /** At a gate it is "again" or "done". */
  choice?: string;
  /** The state that a machine visits, and the one that it chose next. */
  state?: string;
  to?: string;
  /** The steps that may still run. */
  remaining: string[];
}

export interface Stretch {
  /** Up to the first that has not ended. */
  passes: Pass[];
  ended: boolean;
  remaining: string[];
}

export interface Part extends Stretch {
  /**
   * A case or a round works on the state around it. A branch or an item works on a state of its own, until the join.
   * A called workflow has other fields altogether.
   */
  kind: "case" | "round" | "branch" | "item" | "call";
  key: string | number;
  /** What its paths start with. */
  prefix: string;
  /** What it starts without. Only a `repeat` has a node for that. */
  clear?: { node?: string; fields: string[] };
  /** For a round that ended before the last deploy: the workflow as it was then. */
  spec?: WorkflowSpec;
  call?: Pick<CallSpec, "workflow" | "input">;
  /** An item that has no entry yet. */
  isPending?: boolean;
  /** For a sub-agent: the entry with which its call began. */
  entry?: EntryOf<"call"> | undefined;
  /** Its agent has taken its result, or has gone on without. */
  isClosed?: boolean;
}

/** The node at a path, and its workflow, as they were at an entry. It gives nothing if no deploy has come since. */
export type FindPast = (
  path: string,
  seq: number,
) => { node: NodeSpec | undefined; spec: WorkflowSpec | undefined } | undefined;

/** An item that starts again makes its choices, merges and calls anew, so those that it had made no longer count. */
function dropSuperseded(audit: AuditEntry[]): AuditEntry[] {
  const restarts = new Map<string, number>();
  for (const { step, seq, restarted = [] } of filterEntries(audit, "error"))
    for (const index of restarted) restarts.set(formatPrefix(step, index), seq);
  if (restarts.size === 0) return audit;
  const superseded = filterEntries(audit, "route", "merge", "call").filter(({ step, seq }) =>
    listLoops(step).some(([loop, index]) => seq < (restarts.get(formatPrefix(loop, index)) ?? 0)),
  );
  const dropped = new Set<AuditEntry>(superseded);
  return audit.filter((entry) => !dropped.has(entry));
}

export class Walk {
  /** The paths whose positions the walk has looked up. */
  readonly paths = new Set<string>();
  readonly #positions: ReadonlyMap<string, Position>;
  readonly #isWhole: boolean;
  readonly #active: Set<string>;
  readonly #findPast: FindPast | undefined;
  readonly #entries = new Map<string, AuditEntry[]>();
  /** The rounds or items of each loop that have begun. */
  readonly #begun = new Map<string, Set<number>>();
  /** By an agent's path: its sub-agents' calls, by theirs. One that was made before its item started again still counts. */
  readonly #delegated = new Map<string, Map<string, EntryOf<"call">>>();

  /**
   * Without `audit` it leaves out past rounds, and so costs no more than the flow is long.
   * `active` names where the run is running, waiting or has failed, which may have no entry yet.
   */
  constructor(
    positions: ReadonlyMap<string, Position>,
    audit?: AuditEntry[],
    active: string[] = [],
    findPast?: FindPast,
  ) {
    this.#findPast = findPast;
    this.#positions = positions;
    this.#isWhole = !!audit;
    this.#active = new Set(active);
    for (const path of active) this.#entries.set(path, []);
    for (const entry of dropSuperseded(audit ?? [])) {
      if (entry.step !== undefined && !this.#entries.get(entry.step)?.push(entry))
        this.#entries.set(entry.step, [entry]);
    }
    for (const entry of filterEntries(audit ?? [], "call").filter(({ stepKey }) => stepKey)) {
      const agent = findAgentPath(entry.step);
      const calls = this.#delegated.get(agent);
      const isSameWork = calls?.values().next().value?.stepKey === entry.stepKey;
      this.#delegated.set(agent, (calls && isSameWork ? calls : new Map()).set(entry.step, entry));
    }
    for (const [loop, index] of [...this.#entries.keys()].flatMap(listLoops))
      this.#begun.set(loop, (this.#begun.get(loop) ?? new Set()).add(index));
  }

  follow(flow: FlowSpec, prefix = ""): Stretch {
    const all = flow.flatMap((node) => this.#pass(node, prefix));
    const stop = all.findIndex(({ ended }) => !ended);
    const passes = stop < 0 ? all : all.slice(0, stop + 1);
    return { passes, ended: stop < 0, remaining: listRemaining(all) };
  }

  #part(kind: Part["kind"], key: Part["key"], flow: FlowSpec, prefix: string, more?: Partial<Part>): Part {
    const { passes, ended, remaining } = this.follow(flow, prefix);
    return {
      kind,
      key,
      prefix,
      passes,
      ended,
      remaining,
      clear: undefined,
      spec: undefined,
      call: undefined,
      isPending: false,
      entry: undefined,
      ...more,
    };
  }

  /** A call that a later deploy has no tool for, or that has ended under other code, is laid over the code that it had. */
  #subAgents(node: NodeSpec, path: string): Part[] {
    return [...(this.#delegated.get(path)?.values() ?? [])].flatMap((entry) => {
      const [key, prefix] = [nameInPath(entry.step), `${entry.step}/`];
      const follow = (agent: NodeSpec | undefined): Part | undefined => {
        const { workflow } = (agent && listSubAgents(agent).find(({ tool }) => key.startsWith(`${tool}[`))) ?? {};
        return workflow && this.#part("call", key, workflow.flow, prefix, { call: { workflow, input: {} }, entry });
      };
      const end = filterEntries(this.#entries.get(path) ?? [], "tool", "step").find(
        (each) => each.seq > entry.seq && (each.kind === "step" || each.delegatedTo === key),
      );
      const part = (end && follow(this.#findPast?.(path, end.seq)?.node)) ?? follow(node);
      return part ? { ...part, isClosed: !!end } : [];
    });
  }

  #pass(node: NodeSpec, prefix: string): Pass | Pass[] {
    const path = prefix + node.name;
    this.paths.add(path);
    const { status, choice, choices = 0 } = this.#positions.get(path) ?? {};
    const entries = this.#entries.get(path);
    // Every key is here, since V8 is several times slower to add one to a copy than to replace it.
    const pass: Pass = {
      node,
      path,
      work: "step",
      choice,
      state: undefined,
      to: undefined,
      parts: [],
      items: undefined,
      arrived: !!entries,
      ended: false,
      entries: entries ?? [],
      remaining: [],
    };
    switch (node.type) {
      case "step": {
        const ended = status === "completed";
        const parts = this.#delegated.has(path) ? this.#subAgents(node, path) : pass.parts;
        return { ...pass, ended, parts, arrived: pass.arrived || parts.length > 0, remaining: ended ? [] : [path] };
      }
      case "branch":
      case "firstOf": {
        const open = Object.entries(node.cases)
          .filter(([key]) => (choice ?? key) === key)
          .map(([key, flow]) => this.#part("case", key, flow, prefix));
        const parts = choice === undefined ? [] : open;
        const arrived = pass.arrived || listRivals(node).some(([, { name }]) => this.#active.has(prefix + name));
        return { ...pass, work: "choice", parts, arrived, ended: !!parts[0]?.ended, remaining: listRemaining(open) };
      }
      case "parallel": {
        const parts = node.branches.map(({ node: key, flow }) => this.#part("branch", key, flow, prefix));
        const arrived = parts.every(({ ended }) => ended);
        const ended = arrived && !this.#active.has(path);
        return { ...pass, work: "join", parts, arrived, ended, remaining: listRemaining(parts) };
      }
      case "repeat":
        return this.#rounds(node, pass, choices);
      case "machine":
        return this.#visits(node, pass, choices);
      case "forEach": {
        const indexes = this.#begun.get(path) ?? new Set();
        const begun = [...indexes].reduce((count, index) => Math.max(count, index + 1), 0);
        const follow = (index: number): Part =>
          this.#part("item", index, node.flow, formatPrefix(path, index), { isPending: !indexes.has(index) });
        const items = { over: node.over.name, as: node.as, begun, follow };
        // The steps of unfinished items go by their names alone.
        const steps = choice ? [] : listQualifiedSteps(node.flow, findCallPrefix(path));
        return { ...pass, work: "join", items, ended: !!choice, remaining: steps.map(([name]) => name) };
      }
      case "call": {
        const part = this.#part("call", node.name, node.workflow.flow, `${path}/`, { call: node });
        const [begun, ended] = [choice !== undefined, choice === "done"];
        return {
          ...pass,
          work: "return",
          parts: begun ? [part] : [],
          arrived: begun ? part.ended : pass.arrived,
          ended,
          choice: ended ? choice : undefined,
          remaining: part.remaining,
        };
      }
    }
  }

  /** A round that has ended is laid over the flow that it ended under, since a later deploy may have changed it. */
  #round(node: RepeatSpec | MachineSpec, path: string, key: number, gate: AuditEntry[] = [], state?: string): Part {
    const end = findRoute(gate);
    const past = end && this.#findPast?.(path, end.seq);
    const [then, spec] = past?.node?.type === node.type ? [past.node, past.spec] : [node];
    const prefix = formatPrefix(path, key);
    if (then.type === "repeat") return this.#part("round", key, then.flow, prefix, { clear: then.clear, spec });
    const { flow = [], clear = [] } = findState(then, state) ?? {};
    return this.#part("round", key, flow, prefix, { clear: { fields: clear }, spec });
  }

  /** Its first route enters it, and each of the others ends a visit. */
  #visits(node: MachineSpec, pass: Pass, choices: number): Pass[] {
    const gates = splitGates(pass.entries);
    const findChoice = (at: number): string | undefined =>
      at === choices - 1 ? pass.choice : findRoute(gates[at])?.choice;
    const last = pass.choice === END ? choices - 1 : choices;
    const passes: Pass[] = [];
    for (let at = this.#isWhole ? 0 : last; at <= last; at += 1) {
      const [state, to, ended] = [findChoice(at - 1), findChoice(at), at < choices];
      const visit = this.#round(node, pass.path, Math.max(at - 1, 0), at > 0 ? gates[at] : [], state ?? node.start);
      passes.push({
        ...pass,
        work: "gate",
        state,
        to,
        parts: at > 0 ? [visit] : [],
        arrived: pass.arrived && (at === 0 || visit.ended),
        ended,
        entries: gates[at] ?? [],
        choice: ended ? (to === END ? "done" : "again") : undefined,
        remaining: ended ? [] : visit.remaining,
      });
    }
    return passes;
  }

  #rounds(node: RepeatSpec, pass: Pass, choices: number): Pass[] {
    const gates = splitGates(pass.entries);
    const last = pass.choice === "done" ? choices - 1 : choices;
    const rounds: Pass[] = [];
    for (let key = this.#isWhole ? 0 : last; key <= last; key += 1) {
      const round = this.#round(node, pass.path, key, gates[key]);
      const ended = key < choices;
      rounds.push({
        ...pass,
        work: "gate",
        parts: [round],
        arrived: pass.arrived && round.ended,
        ended,
        entries: gates[key] ?? [],
        choice: key < last ? "again" : ended ? "done" : undefined,
        remaining: ended ? [] : round.remaining,
      });
    }
    return rounds;
  }
}

/** A loop's entries, cut after each of its choices. */
function splitGates(entries: AuditEntry[]): AuditEntry[][] {
  const gates: AuditEntry[][] = [[]];
  for (const entry of entries) {
    gates.at(-1)?.push(entry);
    if (entry.kind === "route") gates.push([]);
  }
  return gates;
}

const findRoute = (gate: AuditEntry[] = []): EntryOf<"route"> | undefined => filterEntries(gate, "route")[0];

const listRemaining = (some: { remaining: string[] }[]): string[] => some.flatMap(({ remaining }) => remaining);
