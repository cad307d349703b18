// No call to a model may hold its step for ever, whether the server says nothing or never stops.
import { stampRetryable } from "@langchain/core/errors";
import { readEnv } from "../../core/options.js";

export interface Timer {
  /** It aborts at either limit, and with the step. */
  signal: AbortSignal;
  totalMs: number;
  /** Says that the server was heard from. */
  touch(): void;
}

const DEFAULT_SILENCE_MS = 10 * 60_000;
const DEFAULT_TOTAL_MS = 30 * 60_000;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

function readLimit(name: string, standard: number): number {
  const ms = Number(readEnv(name) ?? standard);
  if (Number.isInteger(ms) && ms >= 1) return Math.min(ms, LONGEST_TIMER_MS);
  throw stampRetryable(new Error(`${name} must be a whole number of milliseconds, such as ${standard}.`), false);
}

export async function withTimeLimits<T>(outer: AbortSignal, call: (timer: Timer) => Promise<T>): Promise<T> {
  outer.throwIfAborted();
  const silenceMs = readLimit("BATON_MODEL_SILENCE_MS", DEFAULT_SILENCE_MS);
  const totalMs = readLimit("BATON_MODEL_TOTAL_MS", DEFAULT_TOTAL_MS);
  const controller = new AbortController();
  const { signal } = controller;
  const stopAfter = (ms: number, what: string, name: string): NodeJS.Timeout =>
    setTimeout(() => controller.abort(new Error(`${what} ${ms} ms. To wait longer, raise ${name}.`)), ms);
  const silence = stopAfter(silenceMs, "The model sent nothing for", "BATON_MODEL_SILENCE_MS");
  const total = stopAfter(totalMs, "The model's reply had not ended after", "BATON_MODEL_TOTAL_MS");
  const abort = (): void => controller.abort(outer.reason);
  outer.addEventListener("abort", abort);
  // Not every client heeds its signal.
  const aborted = new Promise<never>((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)));
  try {
    return await Promise.race([aborted, call({ signal, totalMs, touch: () => void silence.refresh() })]);
  } finally {
    clearTimeout(silence);
    clearTimeout(total);
    outer.removeEventListener("abort", abort);
  }
}
