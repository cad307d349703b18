// A durable run's budget and limits, as its steps see them while one owner runs it.

import { randomUUID } from "node:crypto";
import { Line, type Place } from "../../core/steps/limit.js";
import type { Limit, Spending } from "../../core/steps/runtime.js";
import type { Driver } from "../storage/driver.js";
import { freeDeadPlaces, leavePlace, takePlace } from "../storage/limit-rows.js";
import { loadBudget } from "../storage/runs/run-rows.js";
import { hasLiveOwner } from "./lease.js";
import type { RunHistory } from "./run-history.js";
import type { RunWriter } from "./run-writer.js";

/** A waiter asks often at first, and less often the longer it has waited. */
const POLL_MS = { least: 10, most: 250 };
const SWEEP_MS = 1000;

const lines = new WeakMap<Driver, Map<string, Line>>();

function getLine(driver: Driver, name: string): Line {
  const named = lines.get(driver) ?? new Map<string, Line>();
  const line = named.get(name) ?? new Line();
  lines.set(driver, named.set(name, line));
  return line;
}

/** A database that fails is no fault of the step's, so it stops the run as a failed write does. */
function stopOnFailure<T>(writer: RunWriter, work: Promise<T>): Promise<T> {
  work.catch((error: unknown) => {
    writer.failure ??= error;
    writer.halt();
  });
  return work;
}

function createPlace(writer: RunWriter, limit: Limit): Place {
  const { driver } = writer.store;
  const row = { id: randomUUID(), thread: writer.record.thread, epoch: writer.record.epoch };
  let [hasRow, sweptAt] = [false, -Infinity];
  let fullSince: number | undefined;
  return {
    async take() {
      const admission = await stopOnFailure(
        writer,
        driver.write(function* () {
          if (fullSince !== undefined && performance.now() - sweptAt > SWEEP_MS) {
            yield* freeDeadPlaces(driver, hasLiveOwner);
            sweptAt = performance.now();
          }
          return yield* takePlace(driver, limit, row);
        }),
      );
      hasRow = admission !== "taken" || limit.concurrency !== undefined;
      if (admission !== "full") return admission === "taken" ? 0 : admission.waitMs;
      fullSince ??= performance.now();
      return Math.min(POLL_MS.least + (performance.now() - fullSince) / 10, POLL_MS.most);
    },
    async leave() {
      if (!hasRow) return;
      const left = driver.write(() => leavePlace(row.id));
      await stopOnFailure(writer, left).catch(() => {});
    },
  };
}

export function createSpending(writer: RunWriter, history: RunHistory): Spending {
  const { driver } = writer.store;
  return {
    // It is read for each request, since an answer from another process can replace it.
    async readBudget() {
      const budget = await stopOnFailure(writer, loadBudget(driver, writer.record.thread));
      if (budget === undefined) return undefined;
      const { usage } = await stopOnFailure(writer, history.load());
      return { budget, usage };
    },
    join: (limit, runtime) => getLine(driver, limit.name).join(createPlace(writer, limit), runtime),
  };
}
