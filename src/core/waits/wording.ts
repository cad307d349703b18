// What a run waits for, as a person reads it.
import { formatTime } from "../text/time.js";
import type { WaitKind } from "./wait.js";

const AWAITED: Partial<Record<WaitKind, string>> = { event: "an event", sleep: "a timer" };

export const isQuestion = ({ kind }: { kind: WaitKind }): boolean => !AWAITED[kind];

/** `a person and an event, until 2026-01-31 09:30:00 UTC`, where the time is the first at which one falls due. */
export function describeWaiting(waits: { kind: WaitKind; dueAt?: string }[]): string {
  const awaited = new Set(waits.map(({ kind }) => AWAITED[kind] ?? "a person"));
  const [first] = waits.flatMap(({ dueAt }) => dueAt ?? []).sort();
  return [...awaited].join(" and ") + (first ? `, until ${formatTime(first)}` : "");
}

/** `waiting for an event`, or any other status as it is. */
export function describeStatus({
  status,
  waiting,
}: {
  status: string;
  waiting: Parameters<typeof describeWaiting>[0];
}): string {
  return status === "waiting" && waiting.length > 0 ? `waiting for ${describeWaiting(waiting)}` : status;
}
