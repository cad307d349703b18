// What every engine is asked to do. Each engine's file says how.
import { randomBytes } from "node:crypto";

type Flow =
  | { kind: "trivial"; steps: number }
  | { kind: "facts"; steps: number }
  | { kind: "items"; items: number }
  | { kind: "uneven" };

/** One run on SQLite, unless it says otherwise. */
export type Workload = Flow & { runs?: number; atOnce?: number; postgres?: boolean };

/** A workflow that is built and has its database open. `run` throws unless the result is right. */
export interface Prepared {
  run(): Promise<void>;
  close(): Promise<void> | void;
}

export type Engine = (workload: Workload, address: string) => Promise<Prepared>;

export const CONCURRENCY = 64;

/** Milliseconds for each step of each branch. In lockstep they would take 1,700; the longest path is 1,200. */
export const BRANCHES = [[1200], [100, 100, 100, 100, 100, 100], [300, 100, 100]];
export const LONGEST_PATH_MS = 1200;

export function upTo(count: number): number[] {
  return Array.from({ length: count }, (_, index) => index);
}

/** 10 KB of text that does not repeat. */
export function newFact(): string {
  return randomBytes(7680).toString("base64");
}

export function check(actual: unknown, expected: unknown): void {
  if (actual !== expected) throw new Error(`The run gave ${actual}, not ${expected}.`);
}

export function checkDoubled(results: number[], count: number): void {
  check(
    results.reduce((sum, value) => sum + value, 0),
    count * (count - 1),
  );
}
