// On SQLite the run table is the queue. Workers may be offered the same run; only one can take it.
import { ACTIVE, type Driver, encodeNames, escapeName, type Job, parseJob, type Queue, query } from "../driver.js";

export function tableQueue(driver: Driver): Queue {
  const { inList } = driver.dialect;
  const sql = `SELECT thread, tenant, id FROM baton_runs INDEXED BY baton_runs_active
    WHERE ${ACTIVE} AND status = 'queued' AND tenant > ? AND workflow = ? AND NOT tenant ${inList} AND NOT thread ${inList}
    ORDER BY tenant, thread LIMIT 1`;
  const lastServed = new Map<string, string>();
  const hiddenUntil = new Map<number, number>();

  return {
    pollMs: 50,
    async take(workflow, exceptTenants) {
      for (const [thread, until] of hiddenUntil) if (until <= performance.now()) hiddenUntil.delete(thread);
      const args = [escapeName(workflow), encodeNames(exceptTenants), JSON.stringify([...hiddenUntil.keys()])];
      const row = await driver.read(function* () {
        for (const after of new Set([lastServed.get(workflow) ?? "", ""])) {
          const [found] = yield* query<Job>(sql, after, ...args);
          if (found) return found;
        }
        return undefined;
      });
      lastServed.set(workflow, row?.tenant ?? "");
      if (!row) return undefined;
      hiddenUntil.set(row.thread, Number.POSITIVE_INFINITY);
      return parseJob(row, workflow);
    },
    drop: ({ thread }, delayMs) => void hiddenUntil.set(thread, performance.now() + delayMs),
    close: async () => {},
  };
}
