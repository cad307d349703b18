// What a late answer is told, when another of its `firstOf`'s waits came first.

import { isQuestion } from "../../core/kinds.js";
import { toWithdrawalEntry, type WithdrawalEntry } from "../../core/waits/entries.js";
import { filterEntries, loadAudit } from "../audit/entries.js";
import type { RunStore } from "../storage/runs/run-store.js";
import { loadWaits, type StoredWait, selectRace } from "../storage/waits/wait-rows.js";

/** Why the question with this id or path has lost its race, if it has. `known` is its row, if the caller has found that. */
export async function findWithdrawal(
  { driver, now }: Pick<RunStore<object>, "driver" | "now">,
  thread: number,
  idOrPath: string,
  known?: StoredWait,
): Promise<WithdrawalEntry | undefined> {
  const wait = known ?? (await loadWaits(driver, thread)).find(({ id, step }) => id === idOrPath || step === idOrPath);
  if (!wait) {
    const last = filterEntries(await loadAudit(driver, thread, false), "withdrawal", "answer").findLast((entry) =>
      [entry.questionId, entry.kind === "answer" ? entry.step : entry.questionStep].includes(idOrPath),
    );
    return last?.kind === "withdrawal" ? last : undefined;
  }
  const { race } = wait;
  const rivals = race && isQuestion(wait) ? await driver.read(() => selectRace(driver, thread, race.step)) : [];
  // A timer has won once it is due, though nothing may have marked it yet.
  const due = rivals.filter(({ dueAt = Infinity }) => dueAt <= now()).sort((a, b) => Number(a.dueAt) - Number(b.dueAt));
  const winner = rivals.find(({ open, withdrawn }) => !open && !withdrawn) ?? due[0];
  return winner && winner.id !== wait.id ? toWithdrawalEntry(wait, winner) : undefined;
}
