// How a history is kept with its run. It only saves reading the audit, so it may lag behind that.

import { decode, encode } from "../../core/values/codec.js";
import type { Driver } from "../storage/driver.js";
import { loadParts, type Parts } from "../storage/parts.js";
import { listSpecs, loadAudit } from "./entries.js";
import { FOLD_VERSION, type Fold, History } from "./history.js";

/** In characters. A longer fold is kept apart, so that loading a run's state does not load it. */
const LONGEST_INLINE = 8192;
/** Catching up by one entry costs about as much as reading this much of a fold. */
const CHARACTERS_PER_ENTRY = 1000;

export interface StoredHistory {
  history?: Fold;
  /** In place of `history`: its encoded text, which refers to parts, and the `seq` by which to store it afresh. */
  longHistory?: { text: string; staleAt: number };
}

interface Folded {
  thread: number;
  seq: number;
  state: StoredHistory;
}

/** `parts` receives those that a long one needs. */
export function storeFold(fold: Fold, parts: Parts): StoredHistory {
  const own: Parts = new Map();
  const text = encode(fold, { parts: own });
  const length = [...own.values()].reduce((sum, part) => sum + part.length, 0);
  if (length <= LONGEST_INLINE) return { history: fold };
  for (const [hash, part] of own) parts.set(hash, part);
  return { longHistory: { text, staleAt: fold.seq + Math.ceil(length / CHARACTERS_PER_ENTRY) } };
}

async function loadStoredFold(driver: Driver, { thread, state }: Folded): Promise<Fold | undefined> {
  let fold = state.history;
  if (state.longHistory) {
    const { text } = state.longHistory;
    const parts = await driver.read(() => loadParts(driver, thread, [text]));
    // There are none if the run has just been erased.
    if (parts.size > 0) fold = decode(text, { parts }) as Fold;
  }
  return fold?.version === FOLD_VERSION ? fold : undefined;
}

/** Reads only the entries that the stored fold does not cover. */
async function catchUp(driver: Driver, { thread, seq }: Folded, stored: Fold | undefined): Promise<History> {
  const entries = stored?.seq === seq ? [] : await loadAudit(driver, thread, false, { after: stored?.seq, upTo: seq });
  return new History(entries, stored);
}

export async function loadHistory(driver: Driver, run: Folded): Promise<History> {
  return catchUp(driver, run, await loadStoredFold(driver, run));
}

/** The run's fold as of now, without the workflow's code. Gives nothing if the run has just been erased. */
export async function loadFold(driver: Driver, run: Folded): Promise<Fold | undefined> {
  const stored = await loadStoredFold(driver, run);
  if (stored?.seq === run.seq) return stored;
  const history = await catchUp(driver, run, stored);
  const upTo = history.shapeSeq;
  const [spec] = listSpecs(await loadAudit(driver, run.thread, false, { after: upTo - 1, upTo }));
  return spec && history.toFold(spec);
}
