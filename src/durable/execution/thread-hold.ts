// One call at a time on a thread of a tenant's checkpointer, across processes. It is a lease, as a run's is.

import { fingerprint } from "../../core/values/codec.js";
import { explainBusy, type TenantThreads } from "../../langgraph/compiled/exclusive.js";
import { type Driver, execute, query, type Work } from "../storage/driver.js";
import { hasLiveOwner } from "./lease.js";
import type { LeaseKeeper } from "./lease-keeper.js";

function* takeHold({ dialect }: Driver, id: string, owner: string): Work<boolean> {
  const select = `SELECT owner, ${dialect.silence} AS "silentMs" FROM baton_holds WHERE id = ?`;
  const [held] = yield* query<{ owner: string; silentMs: number }>(select, id);
  if (held && hasLiveOwner({ ...held, status: "running" })) return held.owner === owner;
  const insert = `INSERT INTO baton_holds (id, owner, beat) VALUES (?, ?, ${dialect.now})
    ON CONFLICT (id) DO UPDATE SET owner = excluded.owner, beat = excluded.beat WHERE baton_holds.owner = ? RETURNING id`;
  return (yield* query(insert, id, owner, held?.owner ?? "")).length > 0;
}

export function holdThreads(driver: Driver, leases: LeaseKeeper, tenant: string): TenantThreads {
  const hold: TenantThreads["hold"] = (thread, work) =>
    leases.hold(async (owner) => {
      const id = fingerprint([tenant, thread]);
      if (!(await driver.write(() => takeHold(driver, id, owner)))) throw explainBusy(thread);
      try {
        await work();
      } finally {
        // A hold that cannot be removed ends with its owner's heartbeat.
        await driver
          .write(() => execute("DELETE FROM baton_holds WHERE id = ? AND owner = ?", id, owner))
          .catch(() => {});
      }
    });
  return { tenant, hold };
}
