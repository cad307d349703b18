import { onTestFinished } from "vitest";
import { openDatabase } from "../../src/index.js";

/** A database that is closed when the current test ends. */
export async function open(address = ":memory:", options?) {
  const db = await openDatabase(address, options);
  onTestFinished(() => db.close());
  return db;
}

export async function runsOf(workflow, settings?, address?) {
  return (await open(address)).tenant("acme").runs(workflow, settings);
}

/** The audit's entries of one kind. */
export async function entriesOf(runs, run, kind = "step") {
  return (await runs.audit(run.id)).filter((entry) => entry.kind === kind);
}

/** What a call threw. */
export async function thrownBy(call) {
  try {
    await call();
  } catch (error) {
    return error;
  }
  throw new Error("The call did not throw.");
}

/** A promise that the test resolves when it chooses. */
export function latch() {
  let release = () => {};
  const reached = new Promise<void>((resolve) => {
    release = resolve;
  });
  return { reached, release };
}
