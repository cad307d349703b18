// A run's conversations, turn by turn.
import type { Message } from "../../core/conversation/messages.js";
import type { Replay } from "./replay.js";
import type { Visit } from "./scope.js";

/** The messages that one step added. The run's input has no visit. */
export interface Turn {
  field: string;
  visit?: Visit;
  /** A sensitive conversation's are a mask. */
  messages: Message[] | string;
}

/** In the order of the flow, which is the conversation's own. A draft that awaits review has not been said. */
export function listTurns({ spec, input, visits }: Replay): Turn[] {
  const isSaid = ({ node, result, entries }: Visit): boolean =>
    node.type === "step" &&
    (result?.status !== "needs_review" ||
      entries.some((entry) => entry.kind === "answer" && entry.questionKind === "review" && entry.action !== "reject"));
  return [undefined, ...visits.filter(isSaid)].flatMap((visit) =>
    Object.entries(visit?.output ?? input)
      .filter(([field]) => (visit?.spec ?? spec).fields[field]?.layer === "conversation")
      .map(([field, messages]) => ({ field, visit, messages: messages as Turn["messages"] })),
  );
}
