import { NO, NOT, PLAN, splitClauses, YES } from "./cues.js";
import type { Statement } from "./page.js";

const isOff = (text: string): boolean => NOT.test(text) || PLAN.test(text);

/** Whether its headings or its list's lead say that it is gone or still to come. */
export function isShelved({ headings, lead }: Statement): boolean {
  return isOff(headings) || (lead?.text.endsWith(":") === true && isOff(lead.text.slice(-100)));
}

/** Whether the page names something as on offer today: not denied, planned or merely asked about. */
export function isOffered(statements: Statement[], thing: RegExp): boolean {
  return statements.some((statement, index) => {
    const { kind, text, peers } = statement;
    if (!thing.test(text) || isShelved(statement)) return false;
    const next = statements[index + 1]?.text ?? "";
    if (text.endsWith("?")) return YES.test(next);
    if (kind === "heading") return !isOff(`${text} ${next}`);
    if (peers.some((peer) => NO.test(peer.text)) && !peers.some((peer) => YES.test(peer.text))) return false;
    return splitClauses(text).some((clause) => thing.test(clause) && !isOff(clause));
  });
}
