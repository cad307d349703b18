// Every status has a mark and a word as well as a colour.

import { listRivals } from "../../../core/flow/spec.js";
import { filterEntries } from "../../../durable/audit/entries.js";
import type { Visit } from "../../../durable/audit/scope.js";
import type { Effect } from "../../../durable/effects/ledger.js";
import type { Run } from "../../../durable/runs/run.js";
import { type Html, html } from "./html.js";

/** The most pressing first: a step in a loop is drawn with the first that any of its executions has. */
export const STATUSES = {
  failed: { mark: "✕", word: "failed" },
  waiting: { mark: "?", word: "waiting" },
  running: { mark: "▸", word: "running" },
  tolerated: { mark: "!", word: "failed, run went on" },
  stopped: { mark: "■", word: "stopped" },
  cancelled: { mark: "■", word: "cancelled" },
  rolled_back: { mark: "↶", word: "rolled back" },
  undone: { mark: "↶", word: "undone" },
  completed: { mark: "✓", word: "completed" },
  reused: { mark: "↺", word: "reused" },
  queued: { mark: "○", word: "queued" },
  pending: { mark: "○", word: "not reached" },
  declared: { mark: "•", word: "declared" },
  skipped: { mark: "–", word: "not taken" },
} as const;

export type Status = keyof typeof STATUSES;

export function createStatusFinder(run: Run, effects: Effect[]): (visit: Visit) => Status {
  const waiting = new Set(run.waiting.map(({ step }) => step));
  const running = new Set(run.progress.running);
  const listSteps = (isUndone: boolean): Set<string> =>
    new Set(effects.flatMap(({ step, status }) => ((status === "undone") === isUndone ? [step] : [])));
  const [undone, standing] = [listSteps(true), listSteps(false)];
  return ({ path, node, result, choice, entries }) => {
    if (choice !== undefined) return "completed";
    const prefix = path.slice(0, -node.name.length);
    if (waiting.has(path) || listRivals(node).some(([, { name }]) => waiting.has(prefix + name))) return "waiting";
    // An agent is undone only if all its calls are.
    const isUndone =
      entries.at(-1)?.kind === "undo" ||
      (undone.has(path) && !running.has(path) && !run.progress.remaining.includes(path));
    if (isUndone && !standing.has(path)) return "undone";
    // An agent goes on whatever is said to one of its calls.
    const answer = filterEntries(entries, "answer").findLast(({ questionKind }) => questionKind !== "tool");
    if (run.error?.step === path || answer?.action === "reject") return "failed";
    if (result?.status === "failed") return "tolerated";
    if (result && (result.status === "completed" || answer)) return result.reused ? "reused" : "completed";
    if (running.has(path)) return "running";
    // An agent stands where its sub-agents do.
    const isInside = (step = ""): boolean => node.type === "step" && step.startsWith(`${path}/`);
    if (isInside(run.error?.step)) return "failed";
    if ([...waiting].some(isInside)) return "waiting";
    if (entries.at(-1)?.kind === "error") return "failed";
    return node.type === "parallel" ? "completed" : "stopped";
  };
}

export function renderBadge(status: Status, word: string = STATUSES[status].word): Html {
  return html`<span class="badge ${status}"><b aria-hidden="true">${STATUSES[status].mark}</b> ${word}</span>`;
}
