// A run's audit, folded entry by entry. The graph's state cannot serve: it lacks what a paused or failed branch has done.

import { listLoops } from "../../core/flow/paths.js";
import type { WorkflowSpec } from "../../core/flow/spec.js";
import { type Decision, type IssueChange, isEffectIssue, type OpenIssue, stillOpen } from "../../core/state/notes.js";
import { addTokens, type TokenUse } from "../../core/steps/recorder.js";
import type { Entry } from "./entries.js";
import { appendPath, type PackedPaths, unpackPaths } from "./packed-paths.js";
import { type Position, Walk } from "./walk.js";

/** Raise it with any change to `Fold` or to `add`. A fold of another version is made again from the audit. */
export const FOLD_VERSION = 3;

type LastWords = { decisions: Decision[]; openIssues: OpenIssue[] };

/** A history as it is stored with its run. */
export interface Fold {
  version: number;
  /** The last entry that it covers, and the last that holds a spec. */
  seq: number;
  shapeSeq: number;
  offline: boolean;
  usage: TokenUse;
  decisions: Decision[];
  openIssues: IssueChange[];
  /** In the order in which they ended. */
  completed: PackedPaths;
  undone: PackedPaths;
  remaining: string[];
  failures: Map<string, number>;
  /** What a failed step said stands only until the step ends again. */
  lastWords: Map<string, LastWords>;
  positions: Map<string, Position>;
}

export interface Summary extends Pick<Fold, "seq" | "offline" | "usage" | "decisions" | "remaining"> {
  openIssues: OpenIssue[];
  completed: string[];
  undone?: string[];
  failures: Record<string, number>;
}

export class History {
  readonly #fold: Fold;

  constructor(entries: Entry[] = [], stored?: Fold) {
    this.#fold = structuredClone(stored) ?? {
      ...{ version: FOLD_VERSION, seq: 0, shapeSeq: 0, offline: false, usage: { input: 0, output: 0 } },
      ...{ decisions: [], openIssues: [], completed: [], undone: [], remaining: [] },
      ...{ failures: new Map(), lastWords: new Map(), positions: new Map() },
    };
    for (const entry of entries) this.add(entry);
  }

  get positions(): ReadonlyMap<string, Position> {
    return this.#fold.positions;
  }

  get usage(): TokenUse {
    return this.#fold.usage;
  }

  get hasFailures(): boolean {
    return this.#fold.failures.size > 0;
  }

  get shapeSeq(): number {
    return this.#fold.shapeSeq;
  }

  /** Entries come in the audit's order, with none left out. */
  add(entry: Entry): void {
    const fold = this.#fold;
    fold.seq += 1;
    if ("shape" in entry) fold.shapeSeq = fold.seq;
    if ("executor" in entry && entry.executor === "offline") fold.offline = true;
    switch (entry.kind) {
      case "step":
        if (entry.status === "needs_review") fold.positions.set(entry.step, { status: "draft" });
        else this.#complete(entry.step);
        fold.lastWords.delete(entry.step);
        if (entry.reused && entry.delegated) this.#addNotes(entry.delegated);
        for (const resolved of entry.resolves ?? []) fold.openIssues.push({ resolved });
        this.#addNotes(entry);
        break;
      case "answer":
        if (entry.action !== "reject" && fold.positions.get(entry.step)?.status === "draft") this.#complete(entry.step);
        break;
      case "model":
        fold.usage = addTokens(fold.usage, entry.tokens);
        break;
      case "end":
        // A completed run that is rolled back has its effects named afresh.
        if (entry.status === "rolled_back")
          fold.openIssues = stillOpen(fold.openIssues).filter((issue) => !isEffectIssue(issue));
        this.#addNotes(entry);
        break;
      case "merge":
        this.#addNotes(entry);
        break;
      case "call":
        fold.positions.set(entry.step, { choice: "begun" });
        break;
      case "route":
        fold.positions.set(entry.step, {
          choice: entry.choice,
          choices: (fold.positions.get(entry.step)?.choices ?? 0) + 1,
        });
        break;
      case "undo":
        appendPath(fold.undone, entry.step);
        break;
      case "error": {
        if (entry.code === "undo_failed") break;
        const { step, decisions = [], openIssues = [] } = entry;
        fold.failures.set(step, (fold.failures.get(step) ?? 0) + 1);
        fold.lastWords.set(step, { decisions: [...decisions], openIssues: [...openIssues] });
        if (entry.restarted) this.#restartItems(step, new Set(entry.restarted));
      }
    }
  }

  /** Forgets how far these items got. What their steps said stands until each ends again. */
  #restartItems(loop: string, items: Set<number>): void {
    const fold = this.#fold;
    const isKept = (path: string): boolean => !listLoops(path).some(([at, index]) => at === loop && items.has(index));
    const { decisions, openIssues, completed } = fold;
    const getWords = (step: string): LastWords => {
      const words = fold.lastWords.get(step) ?? { decisions: [], openIssues: [] };
      fold.lastWords.set(step, words);
      return words;
    };
    Object.assign(fold, { decisions: [], openIssues: [], completed: [] });
    for (const decision of decisions) (isKept(decision.step) ? fold : getWords(decision.step)).decisions.push(decision);
    for (const issue of stillOpen(openIssues))
      (isKept(issue.step) ? fold : getWords(issue.step)).openIssues.push(issue);
    for (const path of unpackPaths(completed).filter(isKept)) appendPath(fold.completed, path);
    fold.positions = new Map([...fold.positions].filter(([path]) => isKept(path)));
  }

  #complete(path: string): void {
    const { positions, completed } = this.#fold;
    if (positions.get(path)?.status !== "completed") appendPath(completed, path);
    positions.set(path, { status: "completed" });
  }

  #addNotes({ decisions = [], openIssues = [] }: { decisions?: Decision[]; openIssues?: OpenIssue[] }): void {
    for (const decision of decisions) this.#fold.decisions.push(decision);
    for (const issue of openIssues) this.#fold.openIssues.push(issue);
  }

  listRemaining({ flow }: WorkflowSpec, walk = new Walk(this.positions)): string[] {
    return [...new Set(walk.follow(flow).remaining)];
  }

  /** What to store. Of the positions it keeps only those that can matter again: none of a past round, for one. */
  toFold(spec: WorkflowSpec): Fold {
    const walk = new Walk(this.positions);
    const remaining = this.listRemaining(spec, walk);
    const kept = [...this.positions].filter(([path, { status }]) => status === "draft" || walk.paths.has(path));
    return { ...this.#fold, remaining, positions: new Map(kept), openIssues: stillOpen(this.#fold.openIssues) };
  }
}

export function summariseFold(fold: Fold): Summary {
  const notes = [fold, ...fold.lastWords.values()];
  return {
    seq: fold.seq,
    offline: fold.offline,
    usage: fold.usage,
    decisions: notes.flatMap(({ decisions }) => decisions),
    openIssues: stillOpen(notes.flatMap(({ openIssues }) => openIssues)),
    completed: unpackPaths(fold.completed),
    undone: unpackPaths(fold.undone),
    remaining: fold.remaining,
    failures: Object.fromEntries(fold.failures),
  };
}
