import { z } from "zod";
import { withConversation } from "../conversation/turns.js";
import { ANY, FUNCTION, TEXT } from "../options.js";
import type { Fields } from "../state/field.js";
import type { Written } from "../steps/contract.js";
import {
  type AnyContract,
  type ContractOptions,
  type Inputs,
  type OwnRules,
  parseContract,
  type StateDefinition,
  type StepDefinition,
} from "../steps/contract.js";
import { waitingStepProblems } from "../steps/problems.js";
import type { Values } from "../values/copy.js";
import type { Deadline } from "./deadline.js";
import { DEADLINE, dueAfter } from "./deadline.js";

export interface HumanOptions<F extends Fields, R, W, Refs, By, C = never>
  extends Pick<ContractOptions<F, R, W, Refs>, "reads" | "writes" | "refs" | "version" | "allowSensitive" | "role"> {
  question: string | ((inputs: Inputs<F, R | C, Refs>) => string);
  /** Shows the person what was said. Their answer's `message` is added as the user's turn. */
  conversation?: C;
  /** A field that receives who answered, `"anonymous"` or `"deadline"`. */
  by?: By;
  deadline?: Deadline<Inputs<F, R | C, Refs>, Written<F, Exclude<NoInfer<W>, By>>>;
}

type AnyHuman = AnyContract & {
  question: string | ((inputs: Values) => string);
  conversation?: string;
  by?: string;
  deadline?: Deadline<Values, unknown>;
};

const OPTIONS: OwnRules<AnyHuman> = {
  question: z.union([TEXT, FUNCTION]).describe("text, or a function of its inputs").nonoptional(),
  conversation: TEXT.describe("a field's name"),
  by: ANY,
  deadline: DEADLINE,
};

/** Adds the field that receives who answered to a contract's writes. */
export function withSigner<C extends Pick<StepDefinition, "writes">>(
  contract: C,
  by: string | undefined,
): C & { by?: string } {
  if (by === undefined) return contract;
  return {
    ...contract,
    by,
    writes: [...contract.writes.filter(({ name }) => name !== by), { name: by, optional: false }],
  };
}

export function humanStep(state: StateDefinition, name: string, options: AnyHuman): StepDefinition {
  const { question, by, deadline } = options;
  const step: StepDefinition = {
    kind: "human",
    ...withSigner(withConversation(parseContract(state, name, options, OPTIONS), options.conversation), by),
    wait: {
      describe: (inputs) => ({
        question: typeof question === "string" ? question : question(inputs),
        ...dueAfter(deadline?.after),
      }),
      otherwise: deadline?.otherwise,
    },
    problems: () => waitingStepProblems(step),
  };
  return step;
}
