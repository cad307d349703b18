// The waits of one `firstOf` share a `race`, its path. Whatever settles one withdraws the others in its transaction.

import { escapeName, execute, type Work } from "../driver.js";

/** A condition on the wait `w`: that another in its race meets this one, as `r`. */
export const hasRival = (condition: string): string =>
  `EXISTS (SELECT 1 FROM baton_waits r WHERE r.thread = w.thread AND r.race = w.race AND r.position <> w.position AND ${condition})`;

/** That neither the wait `w` nor a rival was due by a time, which is given twice. A timer wins as it falls due. */
export const IN_TIME = `(w.due_at IS NULL OR w.due_at > ?) AND (w.race IS NULL OR NOT ${hasRival("r.due_at <= ?")})`;

export function withdrawRivals(thread: number, race: string): Work<void> {
  const sql = `UPDATE baton_waits AS w SET state = 'withdrawn' WHERE thread = ? AND race = ? AND state || '' = 'open'
    AND ${hasRival("r.state || '' IN ('answered', 'taken')")}`;
  return execute(sql, thread, race);
}

export function dropWithdrawn(thread: number, race: string): Work<void> {
  const sql = "DELETE FROM baton_waits WHERE thread = ? AND race = ? AND state || '' = 'withdrawn'";
  return execute(sql, thread, escapeName(race));
}
