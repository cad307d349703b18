import { z } from "zod";
import { ANY, FUNCTION, TEXT } from "../options/check-options.js";
import type { Values } from "../serialization/copy.js";
import type { Fields } from "../state/field.js";
import {
  type AnyContract,
  type ContractOptions,
  type Inputs,
  type OwnRules,
  parseContract,
  type StateDefinition,
  type StepDefinition,
} from "./contract.js";
import { invalidOption } from "./problems.js";

export interface HumanOptions<F extends Fields, R, W, Refs, By>
  extends Pick<ContractOptions<F, R, W, Refs>, "reads" | "writes" | "refs" | "version" | "allowSensitive"> {
  question: string | ((inputs: Inputs<F, R, Refs>) => string);
  /** A field that receives who answered, or `"anonymous"`. */
  by?: By;
}

type AnyHuman = AnyContract & { question: string | ((inputs: Values) => string); by?: string };

const OPTIONS: OwnRules<AnyHuman> = {
  question: z.union([TEXT, FUNCTION]).describe("text, or a function of its inputs").nonoptional(),
  by: ANY,
};

export function humanStep(state: StateDefinition, name: string, options: AnyHuman): StepDefinition {
  const { question, by } = options;
  const contract = parseContract(state, name, options, OPTIONS);
  const answered = contract.writes.filter((slot) => slot.name !== by);
  const untimed = invalidOption(
    name,
    "waits for a person, so timeoutMs would never act",
    "Remove it; cancel a run that has waited too long.",
  );
  return {
    kind: "human",
    ...contract,
    writes: by === undefined ? answered : [...answered, { name: by, optional: false }],
    by,
    question: typeof question === "string" ? () => question : question,
    problems: () => (options.timeoutMs === undefined ? [] : [untimed]),
  };
}
