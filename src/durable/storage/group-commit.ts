// Lets the writes of several runs share one transaction, and so one sync to disk.

import type { Driver, Work } from "./driver.js";

/** Bounds how long one transaction holds its locks. */
const LARGEST_GROUP = 64;

interface Member {
  work: () => Work<unknown>;
  resolve(result: unknown): void;
}

/**
 * Gives a driver's `write`. The writes that come in one turn of the event loop go `together`, so none waits for company.
 * That is tried once. If it fails, each goes `alone`, with the usual retries, and one run's fault is not another's.
 */
export function groupCommits(
  alone: Driver["read"],
  together: (works: Work<unknown>[]) => Promise<unknown[]>,
): Driver["write"] {
  let gathering: Map<string, Member> | undefined;

  async function commit(group: Map<string, Member>): Promise<void> {
    if (gathering === group) gathering = undefined;
    // In one order in every process, so that two groups do not wait for each other's locks.
    const members = [...group.keys()].sort().map((key) => group.get(key) as Member);
    const results =
      members.length > 1 ? await together(members.map(({ work }) => work())).catch(() => undefined) : undefined;
    for (const [at, { work, resolve }] of members.entries()) resolve(results ? results[at] : alone(work));
  }

  return <T>(work: () => Work<T>, run?: string): Promise<T> => {
    // One transaction would not keep two writes to a run apart.
    if (run === undefined || gathering?.has(run)) return alone(work);
    if (!gathering || gathering.size === LARGEST_GROUP) {
      gathering = new Map();
      setImmediate(commit, gathering);
    }
    return new Promise<unknown>((resolve) => gathering?.set(run, { work, resolve })) as Promise<T>;
  };
}
