import type { Values } from "../serialization/copy.js";
import type { Fields } from "../state/field.js";
import {
  type AnyContract,
  type ContractOptions,
  type Inputs,
  parseContract,
  type Run,
  type StateDefinition,
  type StepContext,
  type StepDefinition,
} from "./contract.js";
import { functionProblems } from "./problems.js";

export interface CodeOptions<F extends Fields, Context, R, W, Refs, Result> extends ContractOptions<F, R, W, Refs> {
  run: Run<Inputs<F, R, Refs>, Context, W, Result>;
}

export type AnyRun = (inputs: Values, ctx: StepContext) => unknown;

export function codeStep(state: StateDefinition, name: string, options: AnyContract & { run: AnyRun }): StepDefinition {
  return {
    kind: "step",
    ...parseContract(state, name, options),
    body: ({ inputs, ctx }) => options.run(inputs, ctx),
    problems: () => functionProblems(name, "run", options.run),
  };
}

/** The same contract with another body. Who answered is optional to it, since nobody did. */
export function withBody(step: StepDefinition, run: AnyRun): StepDefinition {
  const writes = step.writes.map((slot) => (slot.name === step.by ? { ...slot, optional: true } : slot));
  const { variant: _, ...rest } = step;
  const problems = (): ReturnType<typeof functionProblems> => functionProblems(step.name, "run", run);
  return { ...rest, writes, body: ({ inputs, ctx }) => run(inputs, ctx), replaced: true, problems };
}
