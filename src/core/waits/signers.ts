// Who may answer a question, where that depends on their name: `notBy`, and an approval that needs several people.
import { BatonError } from "../errors.js";
import { quoted } from "../text/wording.js";
import type { Outcome, Signers } from "./wait.js";

/** Stands for the name of whoever gave none. */
export const ANONYMOUS = "anonymous";

/** A name that is typed in another case, or with a stray space, is still the same person's. */
const fold = (name: string): string => name.normalize("NFKC").trim().toLowerCase();
const isAmong = (names: string[] | undefined, name: string): boolean =>
  !!names?.some((each) => fold(each) === fold(name));

export const isNamed = (by: string): boolean => !["", ANONYMOUS].includes(fold(by));
export const isBarred = ({ notBy }: Signers, name: string): boolean => isAmong(notBy, name);
export const hasAccepted = ({ acceptedBy }: Signers, name: string): boolean => isAmong(acceptedBy, name);

/** Whether the question still waits for this person. */
export const awaits = (wait: Signers, name: string): boolean => !isBarred(wait, name) && !hasAccepted(wait, name);

/** The names in fields that each hold one, a list of them, or nothing. */
export const listNames = (values: unknown[]): string[] => values.flat().filter((name) => typeof name === "string");

/** Why this person cannot answer. With `needsName`, a later step goes by who did. */
export function findRefusal(wait: Signers & { step: string }, by: string, needsName = false): BatonError | undefined {
  if (!isNamed(by) && (needsName || wait.notBy || wait.needed))
    return new BatonError("invalid_answer", `It matters who answers "${wait.step}". Give their name as "by".`);
  if (!isBarred(wait, by)) return undefined;
  const fault = `${quoted([by])} may not answer "${wait.step}", since its notBy names them`;
  return new BatonError("forbidden", `${fault}. Someone else must answer.`);
}

/** Adds an accept to those before it. It is `pending` if more are needed. */
export function countAccept(wait: Signers & { step: string }, outcome: Outcome): Outcome {
  if (!wait.needed || outcome.action !== "accept") return outcome;
  if (hasAccepted(wait, outcome.by)) {
    const fault = `${quoted([outcome.by])} has accepted this call of "${wait.step}" already`;
    throw new BatonError(
      "forbidden",
      `${fault}, and it needs ${wait.needed} different people. Someone else must accept.`,
    );
  }
  const acceptedBy = [...(wait.acceptedBy ?? []), outcome.by];
  return { ...outcome, acceptedBy, ...(acceptedBy.length < wait.needed && { pending: true }) };
}

/** Nothing for a question that one person settles. */
export function describeAccepts({ needed, acceptedBy = [] }: Signers): string | undefined {
  if (!needed) return undefined;
  if (acceptedBy.length === 0) return `${needed} people must accept.`;
  return `Accepted by ${acceptedBy.join(", ")}. ${needed - acceptedBy.length} more must accept.`;
}
