// Adds up a run's audit. The graph's state cannot serve: it lacks what a paused or failed branch has done.

import type { Summary } from "../runs/run.js";
import { joinNotes, type StepNotes, stillOpen } from "../state/notes.js";
import { type FlowShape, listNodes, type NodeShape, type Shape } from "../workflow/shape.js";
import type { Entry } from "./entries.js";

export class Tally {
  readonly completed = new Set<string>();
  /** Steps whose output is saved and awaits review. */
  readonly drafts = new Set<string>();
  /** Each branch's case, and each loop's choices so far, by path. */
  readonly routes = new Map<string, string[]>();
  readonly #failures = new Map<string, number>();
  readonly #allNotes: Partial<StepNotes>[] = [];
  /** What a failed step said stands only until the step ends again. */
  readonly #lastWords = new Map<string, Partial<StepNotes>>();
  #offline = false;

  constructor(entries: Entry[] = []) {
    for (const entry of entries) this.add(entry);
  }

  add(entry: Entry): void {
    if ("executor" in entry && entry.executor === "offline") this.#offline = true;
    switch (entry.kind) {
      case "step": {
        (entry.status === "needs_review" ? this.drafts : this.completed).add(entry.step);
        this.#lastWords.delete(entry.step);
        const resolved = (entry.resolves ?? []).map((id) => ({ resolved: id }));
        this.#allNotes.push({ decisions: entry.decisions, openIssues: [...resolved, ...(entry.openIssues ?? [])] });
        break;
      }
      case "answer":
        if (entry.action !== "reject" && this.drafts.delete(entry.step)) this.completed.add(entry.step);
        break;
      case "merge":
        this.#allNotes.push({ decisions: entry.decisions, openIssues: entry.openIssues });
        break;
      case "route":
        this.routes.set(entry.step, [...(this.routes.get(entry.step) ?? []), entry.choice]);
        break;
      case "error":
        this.#failures.set(entry.step, (this.#failures.get(entry.step) ?? 0) + 1);
        this.#lastWords.set(entry.step, { decisions: entry.decisions, openIssues: entry.openIssues });
    }
  }

  /** The steps that may still run. Those of an unfinished `forEach` go by their names alone. */
  #remaining(flow: FlowShape, prefix: string): string[] {
    const named = (inner: FlowShape): string[] =>
      listNodes(inner).flatMap(({ type, name }) => (type === "step" ? [name] : []));
    return flow.flatMap((node: NodeShape): string[] => {
      const path = prefix + node.name;
      const choices = this.routes.get(path) ?? [];
      switch (node.type) {
        case "step":
          return this.completed.has(path) ? [] : [path];
        case "parallel":
          return node.branches.flatMap((branch) => this.#remaining(branch.flow, prefix));
        case "branch":
          return Object.entries(node.cases).flatMap(([name, taken]) =>
            (choices[0] ?? name) === name ? this.#remaining(taken, prefix) : [],
          );
        case "repeat":
          return choices.includes("done") ? [] : this.#remaining(node.flow, `${path}[${choices.length}]/`);
        default:
          return choices.includes("done") ? [] : named(node.flow);
      }
    });
  }

  summary(shape: Shape, seq: number): Summary {
    const { decisions, openIssues } = joinNotes([...this.#allNotes, ...this.#lastWords.values()]);
    return {
      seq,
      offline: this.#offline,
      decisions,
      openIssues: stillOpen(openIssues),
      completed: [...this.completed],
      remaining: [...new Set(this.#remaining(shape.flow, ""))],
      failures: Object.fromEntries(this.#failures),
    };
  }
}
