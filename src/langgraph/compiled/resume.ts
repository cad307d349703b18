// The engine does nothing, and says nothing, when it is asked to resume a thread that cannot go on. These checks speak up.
import type { CheckpointTuple } from "@langchain/langgraph";
import { BatonError } from "../../core/errors.js";
import { quoted } from "../../core/text/wording.js";
import { isPlainObject, type Values } from "../../core/values/copy.js";
import { pendingNodes } from "../internals.js";
import type { AnyGraph } from "../state-graph.js";

/** The nodes that can lead straight to `node`. */
export function nodesBefore({ builder }: AnyGraph, node: string | undefined): string[] {
  const ways = Object.entries(builder.branches).flatMap(([from, branches]) =>
    Object.values(branches).flatMap(({ ends }) => Object.values(ends ?? {}).map((to) => [from, to])),
  );
  return [...builder.edges, ...ways].flatMap(([from, to]) => (to === node ? [from as string] : []));
}

/** A node that the thread stands at, and that this code could not have brought it to. */
export function findStrayNode(graph: AnyGraph, { checkpoint }: CheckpointTuple): string | undefined {
  const isReached = (node: string): boolean =>
    nodesBefore(graph, node).some((from) => from in checkpoint.versions_seen);
  return pendingNodes(checkpoint.channel_values).find((node) => !isReached(node));
}

export function checkNodes(graph: AnyGraph, saved: CheckpointTuple): void {
  const node = findStrayNode(graph, saved);
  if (node === undefined) return;
  const before = nodesBefore(graph, node);
  const change =
    before.length === 0
      ? "which the workflow no longer has"
      : `but ${quoted(before, "or")} now comes before it and has not run`;
  throw new BatonError(
    "workflow_changed",
    `The thread stopped at "${node}", ${change}. List the old code under "previous", or start a new thread.`,
  );
}

/** The ids in `{ [id]: answer }`. Any other value is a bare answer. */
function listIds(resume: unknown): string[] {
  const keys = isPlainObject(resume) ? Object.keys(resume) : [];
  return keys.every((key) => /^[0-9a-f]{32}$/.test(key)) ? keys : [];
}

export function listClosedIds(open: string[], resume: unknown): string[] {
  return listIds(resume).filter((id) => !open.includes(id));
}

/** Keys an answer by its question: left bare, the engine would give it to every open question, and to later ones. */
export function keyAnswers(open: string[], resume: unknown): Values {
  const keyed = listIds(resume).length > 0;
  if (open.length === 0) {
    throw new BatonError(
      "not_waiting",
      "The thread has no open question. If it stopped early or its state was edited, invoke it with null.",
    );
  }
  if (!keyed && open.length > 1) {
    throw new BatonError(
      "invalid_answer",
      `${open.length} questions are open. Resume with { [id]: answer }, where the id is ${quoted(open, "or")}.`,
    );
  }
  const closed = listClosedIds(open, resume);
  if (closed.length > 0)
    throw new BatonError("not_waiting", `The question ${quoted(closed)} is not open. Open now: ${quoted(open)}.`);
  return keyed ? (resume as Values) : { [open[0] as string]: resume };
}
