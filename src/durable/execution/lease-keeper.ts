// The leases that one open database holds. However many there are, they share one heartbeat and one poll.
import { randomUUID } from "node:crypto";
import type { Driver } from "../storage/driver.js";
import type { Heartbeat } from "../storage/heartbeat.js";
import { NewerFormatError } from "../storage/migrations/migrate.js";
import { disownRuns, pollRuns } from "../storage/runs/run-recovery.js";
import { listRunsWithOutcomes } from "../storage/waits/settle.js";
import { asOwner } from "./lease.js";
import type { RunWriter } from "./run-writer.js";

const POLL_MS = 250;
/** By now the heartbeat is not getting through, and a run renews its own lease with a write. */
const OVERDUE_MS = 4000;

interface ActiveRun {
  writer: RunWriter;
  ended: Promise<unknown>;
}

/** Lasts from the first lease until none is held. */
interface Session {
  id: string;
  leases: number;
  heartbeat: Heartbeat | undefined;
  timer: NodeJS.Timeout;
  /** Owners that threw, and so may not have released their runs. The heartbeat would keep those for ever. */
  failedOwners: Set<string>;
}

export class LeaseKeeper {
  /** The runs that are being executed now, by thread. */
  readonly active = new Map<number, ActiveRun>();
  readonly #driver: Driver;
  #session: Session | undefined;
  #polling = false;

  constructor(driver: Driver) {
    this.#driver = driver;
  }

  /** Runs `work` as a new owner, and keeps the heartbeat going meanwhile. */
  hold<T>(work: (owner: string) => Promise<T>): Promise<T> {
    this.#session ??= this.#startSession();
    const session = this.#session;
    session.leases += 1;
    return asOwner(session.id, async (owner) => {
      try {
        return await work(owner);
      } catch (error) {
        session.failedOwners.add(owner);
        throw error;
      } finally {
        session.leases -= 1;
        if (session.leases === 0) this.#endSession(session);
      }
    });
  }

  #startSession(): Session {
    const id = randomUUID();
    const heartbeat = this.#driver.startHeartbeat?.(id);
    const timer = setInterval(() => this.#driver.probe || this.#tick(session), POLL_MS);
    const session: Session = { id, leases: 0, heartbeat, timer, failedOwners: new Set() };
    return session;
  }

  #endSession({ timer, heartbeat }: Session): void {
    clearInterval(timer);
    heartbeat?.stop();
    this.#session = undefined;
  }

  async #tick({ heartbeat, failedOwners }: Session): Promise<void> {
    heartbeat?.renew();
    const writers = Array.from(this.active.values(), ({ writer }) => writer);
    for (const writer of writers) if (writer.hasNews) writer.flushSoon();
    if (this.#polling) return;
    this.#polling = true;
    try {
      await this.#poll(writers);
      const owners = [...failedOwners];
      if (owners.length > 0) await disownRuns(this.#driver, owners);
      for (const owner of owners) failedOwners.delete(owner);
    } catch (error) {
      // Any other fault may pass, and the next poll tries again.
      if (error instanceof NewerFormatError) for (const writer of writers) writer.flushSoon();
    } finally {
      this.#polling = false;
    }
  }

  /** Learns what other processes have done to the active runs. A writer that has lost its run finds out by writing. */
  async #poll(writers: RunWriter[]): Promise<void> {
    const threads = writers.map(({ record }) => record.thread);
    const stored = await pollRuns(this.#driver, threads);
    for (const writer of writers) {
      const run = stored.get(writer.record.thread);
      if (run?.epoch !== writer.record.epoch || run.silentMs >= OVERDUE_MS) writer.flushSoon();
    }
    const now = writers[0]?.store.now();
    if (now === undefined) return;
    for (const thread of await listRunsWithOutcomes(this.#driver, threads, now))
      this.active.get(thread)?.writer.onOutcome?.();
  }
}
