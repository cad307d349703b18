import { DefinitionError, type Problem } from "./errors.js";
import { type CompileOptions, compileWorkflow } from "./langgraph/compiled/compile.js";
import type { WorkflowGraph } from "./langgraph/compiled/graph-type.js";
import { ANY, definitionProblems, type Rules } from "./options/check-options.js";
import type { Fields } from "./state/field.js";
import type { OutputsOf, Picked, SlotSpec, Supplied } from "./state/slots.js";
import { type AnyRun, withBody } from "./steps/code.js";
import type { Returned, Run, StateDefinition, StepDefinition } from "./steps/contract.js";
import { DEFINITION, type Step } from "./steps/step.js";
import { didYouMean } from "./text/wording.js";
import { buildShape, type WorkflowSource } from "./workflow/build-shape.js";
import { checkFlow } from "./workflow/check-flow.js";
import type { WorkflowDefinition } from "./workflow/definition.js";
import { findStampedFields, WORKFLOW } from "./workflow/definition.js";
import type { Flow } from "./workflow/elements.js";
import { computeLifetimes } from "./workflow/lifetimes.js";

declare const TYPES: unique symbol;

/** What `workflow()` needs of a state. */
export interface StateHandle<F extends Fields, Context> {
  readonly [DEFINITION]: StateDefinition;
  /** Carries the types; it is never set. */
  readonly [TYPES]?: { fields: F; context: Context };
}

export interface WorkflowOptions<F extends Fields, Context, I, R> {
  name: string;
  state: StateHandle<F, Context>;
  input: readonly I[];
  result: readonly R[];
  flow: Flow;
  /** The input that `baton run` uses when it is given none. */
  sample?: Supplied<F, NoInfer<I>>;
}

const OPTIONS: Rules<WorkflowOptions<Fields, unknown, never, never>> = {
  name: ANY,
  state: ANY,
  input: ANY,
  result: ANY,
  flow: ANY,
  sample: ANY,
};

export interface Workflow<Input = unknown, Result = unknown, Context = unknown, F extends Fields = Fields> {
  readonly name: string;
  readonly sample: Input | undefined;
  /** The workflow as a LangGraph graph. */
  compile(options?: CompileOptions<Context>): WorkflowGraph<Input, Result, OutputsOf<F>>;
  /** A workflow in which this step has another body, under the same contract. */
  replace<In, StepContext, W, Output extends Returned<F, W>>(
    step: Step<string, never, unknown, never, { inputs: In; context: StepContext; writes: W }>,
    run: Run<NoInfer<In>, NoInfer<StepContext>, NoInfer<W>, Output>,
  ): Workflow<Input, Result, Context, F>;
  readonly [WORKFLOW]: WorkflowDefinition;
}

function define(source: WorkflowSource, state: StateDefinition, sample: unknown, earlier: Problem[] = []): Workflow {
  const subject = `Workflow "${source.name}"`;
  const { problems, ...built } = buildShape(source);
  const all = new Map(
    [...earlier, ...problems, ...checkFlow(built.shape)].map((problem) => [problem.message, problem]),
  );
  if (all.size > 0) throw new DefinitionError(subject, [...all.values()]);

  const definition: WorkflowDefinition = {
    ...built,
    lifetimes: computeLifetimes(built.shape),
    stamped: findStampedFields(built.shape),
    contextSchema: state.context,
    origin: import.meta.url,
  };
  const defined: Workflow = {
    name: source.name,
    sample,
    compile: (options = {}) => compileWorkflow(defined, definition, options) as never,
    replace: (step, run) => {
      const current = definition.elements.get(step?.name);
      if (!current || !("writes" in current)) {
        const fix = `Pass one of the steps in its flow.${didYouMean(String(step?.name), definition.elements.keys())}`;
        throw new DefinitionError(subject, [
          { code: "invalid_option", step: step?.name, message: `It has no step "${step?.name}" to replace.`, fix },
        ]);
      }
      const replaced = new Map<string, StepDefinition>([
        ...source.replaced,
        [step.name, withBody(current, run as AnyRun)],
      ]);
      return define({ ...source, replaced }, state, sample);
    },
    [WORKFLOW]: definition,
  };
  return defined;
}

/** Checks a flow against its state, and throws a `DefinitionError` that lists every problem. */
export function workflow<
  F extends Fields,
  Context,
  const I extends SlotSpec<keyof F> = never,
  const R extends SlotSpec<keyof F> = never,
>(options: WorkflowOptions<F, Context, I, R>): Workflow<Supplied<F, I>, Picked<OutputsOf<F>, R>, Context, F> {
  const { name, input, result, flow, sample } = options;
  const state = options.state?.[DEFINITION];
  const misspelt = definitionProblems("It", options, OPTIONS);
  const problems: Problem[] = [];
  if (!state)
    problems.push({
      code: "invalid_option",
      message: "It has no state.",
      fix: "Pass what defineState() gave as state.",
    });
  if (typeof name !== "string" || !/^\P{Cc}+$/u.test(name))
    problems.push({ code: "invalid_option", message: "It has no name.", fix: "Give it one." });
  if (problems.length > 0) throw new DefinitionError("The workflow", [...misspelt, ...problems]);
  return define(
    { name, fields: state.fields, input, result, flow, replaced: new Map() },
    state,
    sample,
    misspelt,
  ) as never;
}
