import type { Problem } from "../errors.js";
import { FUNCTION } from "../options.js";
import type { Fields } from "../state/field.js";
import type { OutputsOf, Picked } from "../state/field-refs.js";
import type { Values } from "../values/copy.js";
import type { AnyContract, ContractOptions, Inputs, OwnRules, Run, StepContext, Undo } from "./contract.js";
import { parseContract, type StateDefinition, type StepDefinition } from "./definition.js";
import { optionProblems } from "./problems.js";

export interface CodeOptions<F extends Fields, Context, R, W, Refs, Result> extends ContractOptions<F, R, W, Refs> {
  run: Run<Inputs<F, R, Refs>, Context, W, Result>;
  /** Takes back what `run` did, when the run is rolled back. */
  undo?: Undo<NoInfer<Inputs<F, R, Refs>>, NoInfer<Picked<OutputsOf<F>, W>>, Context>;
}

export type AnyRun = (inputs: Values, ctx: StepContext) => unknown;

type AnyCode = AnyContract & { run: AnyRun; undo?: Undo };

const OPTIONS: OwnRules<AnyCode> = { run: FUNCTION.nonoptional(), undo: FUNCTION };

export function codeStep(state: StateDefinition, name: string, options: AnyCode): StepDefinition {
  return {
    kind: "step",
    ...parseContract(state, name, options, OPTIONS),
    body: ({ inputs, ctx }) => options.run(inputs, ctx),
    undo: options.undo,
  };
}

/** The same contract with another body. Who answered is optional to it, since nobody did. */
export function withBody(step: StepDefinition, run: AnyRun): StepDefinition {
  const writes = step.writes.map((fieldRef) =>
    fieldRef.name === step.by ? { ...fieldRef, optional: true } : fieldRef,
  );
  const { variant: _, ...rest } = step;
  const problems = (): Problem[] => optionProblems(step.name, { run }, OPTIONS);
  return { ...rest, writes, body: ({ inputs, ctx }) => run(inputs, ctx), replaced: true, problems };
}
