// A budget has a row of its own, so that a call can replace it while another process owns the run.
import { type Driver, insert, query, type Work } from "../driver.js";

export function* saveBudget(thread: number, tokens: number | undefined): Work<void> {
  if (tokens === undefined) return;
  const replace = "ON CONFLICT (thread) DO UPDATE SET tokens = excluded.tokens";
  yield* insert("baton_budgets", ["thread", "tokens"], [[thread, tokens]], replace);
}

export async function loadBudget(driver: Driver, thread: number): Promise<number | undefined> {
  const sql = "SELECT tokens FROM baton_budgets WHERE thread = ?";
  return (await driver.read(() => query<{ tokens: number }>(sql, thread)))[0]?.tokens;
}
