// A step's idempotency key. Its first characters, the stem, stand for the step and its inputs, and the rest for its place.

import { qualifyName } from "../../core/flow/paths.js";
import type { StepInputs } from "../../core/steps/runtime.js";
import { fingerprint } from "../../core/values/codec.js";
import type { RunState } from "../runs/run.js";

const STEM_LENGTH = 18;

const findSalt = ({ salts }: RunState, step: string): string | undefined => salts.find(([name]) => name === step)?.[1];

export const toStem = (key: string): string => key.slice(0, STEM_LENGTH);

export const placeKey = (stem: string, ...place: unknown[]): string =>
  stem + fingerprint([stem, ...place]).slice(STEM_LENGTH);

/** The key that this work has, unless it takes over another's or other work has had this one. */
export function deriveKey(state: RunState, path: string, given: StepInputs): string {
  const name = qualifyName(path);
  return placeKey(toStem(fingerprint([state.seed, name, findSalt(state, name), given])), path, findSalt(state, path));
}
