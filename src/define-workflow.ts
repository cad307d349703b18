import { randomUUID } from "node:crypto";
import { z } from "zod";
import { type AsToolOptions, createWorkflowTool, type WorkflowTool } from "./agents/tools/sub-agent.js";
import { DefinitionError, type Problem } from "./core/errors.js";
import { buildSpec, type WorkflowSource } from "./core/flow/build-spec.js";
import { checkFlow } from "./core/flow/check-flow.js";
import type { AnyWorkflow, WorkflowDefinition } from "./core/flow/definition.js";
import { findCalled, findTrackedFields, listDefinitions, WORKFLOW } from "./core/flow/definition.js";
import type { Flow, NamedElement } from "./core/flow/elements.js";
import { buildInfluences } from "./core/flow/influence/graph.js";
import {
  INDEPENDENT,
  type Independence,
  independenceNameProblems,
  independenceProblems,
} from "./core/flow/influence/independence.js";
import { spreadMarks } from "./core/flow/influence/untrusted.js";
import { LABELS, labelProblems } from "./core/flow/labels.js";
import { computeLifetimes } from "./core/flow/lifetimes.js";
import { callLimitProblems } from "./core/flow/limits.js";
import { staleReadProblems } from "./core/flow/stale-reads.js";
import { ANY, definitionProblems, type Rules } from "./core/options.js";
import type { Fields } from "./core/state/field.js";
import type { FieldName, OutputsOf, Picked, Supplied } from "./core/state/field-refs.js";
import { type AnyRun, withBody } from "./core/steps/code-step.js";
import type { Returned, Run } from "./core/steps/contract.js";
import type { StateDefinition } from "./core/steps/definition.js";
import { limitProblems } from "./core/steps/limit.js";
import { DEFINITION, type Step } from "./core/steps/step.js";
import type { SubAgent } from "./core/steps/task.js";
import { didYouMean } from "./core/text/wording.js";
import { ThreadEffects } from "./durable/effects/thread-effects.js";
import type { CompileOptions } from "./langgraph/compiled/call.js";
import { compileWorkflow } from "./langgraph/compiled/compile.js";
import type { WorkflowGraph } from "./langgraph/compiled/graph-type.js";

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
  /** A durable run that fails then runs its steps' undos by itself. */
  onFailure?: "rollback";
  /** The input that `baton run` uses when it is given none. */
  sample?: Supplied<F, NoInfer<I>>;
  /** Older versions, newest first. A run that cannot go on under this flow goes on under the first that fits. */
  previous?: readonly AnyWorkflow[];
  /** `{ approval: ["age"] }` refuses a flow in which `age` could affect `approval`, on any path. */
  independent?: { readonly [K in keyof NoInfer<F>]?: readonly (keyof NoInfer<F> & string)[] };
  /** Fields of text, numbers or booleans, by whose newest values `list` finds a run. */
  labels?: readonly (keyof NoInfer<F> & string)[];
}

const OPTIONS: Rules<WorkflowOptions<Fields, unknown, never, never>> = {
  name: ANY,
  state: ANY,
  input: ANY,
  result: ANY,
  flow: ANY,
  onFailure: z.literal("rollback").describe('"rollback", or remove it'),
  sample: ANY,
  previous: ANY,
  independent: INDEPENDENT,
  labels: LABELS,
};

/** Any value. As a constraint it keeps `"yes"` from widening to a string while the step's fields are still unknown. */
type Literal =
  "" | 0 | true | [] | Literal[] | { [key: string]: Literal } | NonNullable<unknown> | ReturnType<() => void>;
/** Until the compiler has read a body, it takes that constraint for its result, whose keys are no mistake. */
type Uninferred<Output> = Output extends unknown ? (string extends keyof Output ? string : never) : never;

/** What `state.call` needs to know of a workflow. */
export interface WorkflowTypes<Input, Result, F extends Fields> {
  /** Carries the types; it is never set. */
  readonly [TYPES]?: { input: Input; result: Result; fields: F };
}

export interface Workflow<Input = unknown, Result = unknown, Context = unknown, F extends Fields = Fields>
  extends WorkflowTypes<Input, Result, F> {
  readonly name: string;
  readonly sample: Input | undefined;
  /** The workflow as a LangGraph graph. */
  compile(options?: CompileOptions<Context>): WorkflowGraph<Input, Result, OutputsOf<F>>;
  /** The workflow as a tool for an agent. It runs inside that agent's run, and gives the model its result alone. */
  asTool<const Name extends string = string>(options: AsToolOptions<Name>): WorkflowTool<Name, Input>;
  /** A workflow in which this step has another body, under the same contract. It may be a step of a called workflow. */
  replace<In, StepContext, W, StepFields extends Fields, Output extends Returned<StepFields, W> & Literal>(
    step: Step<string, never, unknown, never, { inputs: In; context: StepContext; writes: W; fields: StepFields }>,
    run: Run<NoInfer<In>, NoInfer<StepContext>, NoInfer<W | Uninferred<Output>>, Output>,
  ): Workflow<Input, Result, Context, F>;
  readonly [WORKFLOW]: WorkflowDefinition;
}

/** The elements that change with a step's body: the step, and each call whose workflow has it. */
function swapBody(definition: WorkflowDefinition, step: Step, run: AnyRun): NamedElement[] {
  // A caller and the workflows that it calls may each have another step of this name.
  const isSame = ({ options }: NamedElement): boolean => options === step?.[DEFINITION]?.options;
  const holds = (root: WorkflowDefinition): boolean =>
    listDefinitions(root).some(({ elements }) => [...elements.values()].some(isSame));
  const isMeant = holds(definition) ? isSame : ({ name }: NamedElement): boolean => name === step?.name;
  return [...definition.elements.values()].flatMap((element): NamedElement[] => {
    if ("writes" in element) {
      if (isMeant(element)) return [withBody(element, run)];
      const has = ({ workflow }: SubAgent): boolean => holds((workflow as Workflow)[WORKFLOW]);
      if (!element.subAgents?.some(has)) return [];
      const subAgents = element.subAgents.map((each) =>
        has(each) ? { ...each, workflow: (each.workflow as Workflow).replace(step as never, run as never) } : each,
      );
      // Under a version of its own, its result is neither an earlier run's nor a later one's.
      return [{ ...element, subAgents, settings: [element.settings, randomUUID()] }];
    }
    if (element.kind !== "call" || !holds(findCalled(element) as WorkflowDefinition)) return [];
    const workflow = (element.options.workflow as Workflow).replace(step as never, run as never);
    return [{ ...element, options: { ...element.options, workflow } }];
  });
}

function define(
  source: WorkflowSource & { independent: Independence; labels: string[] },
  state: StateDefinition,
  sample: unknown,
  earlier: Problem[] = [],
): Workflow {
  const subject = `Workflow "${source.name}"`;
  const { problems, ...built } = buildSpec(source);
  const all = new Map(
    [
      ...earlier,
      ...problems,
      ...labelProblems(source.labels, built),
      ...checkFlow(built.spec),
      ...callLimitProblems(built.spec),
    ].map((problem) => [problem.message, problem]),
  );
  if (all.size > 0) throw new DefinitionError(subject, [...all.values()]);

  const influences = buildInfluences(built);
  const { problems: unguarded, ...marks } = spreadMarks(influences);
  const definition: WorkflowDefinition = {
    ...built,
    marks,
    independent: source.independent,
    labels: source.labels,
    lifetimes: computeLifetimes(built.spec),
    tracked: findTrackedFields(built.spec),
    onFailure: source.onFailure,
    contextSchema: state.context,
    previous: source.previous,
    origin: import.meta.url,
  };
  const conflicts = [
    ...staleReadProblems(built),
    ...limitProblems(listDefinitions(definition)),
    ...independenceProblems(source.independent, influences),
    ...unguarded,
  ];
  if (conflicts.length > 0) throw new DefinitionError(subject, conflicts);
  const defined: Workflow = {
    name: source.name,
    sample,
    compile: (options = {}) => compileWorkflow(defined, definition, options, ThreadEffects) as never,
    asTool: (options) => createWorkflowTool(defined, options) as never,
    replace: (step, run) => {
      const swapped = swapBody(definition, step, run as AnyRun);
      if (swapped.length === 0) {
        const fix = `Pass one of the steps in its flow.${didYouMean(String(step?.name), definition.elements.keys())}`;
        throw new DefinitionError(subject, [
          { code: "invalid_option", step: step?.name, message: `It has no step "${step?.name}" to replace.`, fix },
        ]);
      }
      const replaced = new Map(source.replaced);
      for (const element of swapped) replaced.set(element.name, element);
      return define({ ...source, replaced }, state, sample);
    },
    [WORKFLOW]: definition,
  };
  return defined;
}

/** Those that an older version lists count too. */
function listPrevious(name: string, previous: readonly AnyWorkflow[], problems: Problem[]): WorkflowDefinition[] {
  const given = Array.isArray(previous) ? previous.map((older: AnyWorkflow) => older?.[WORKFLOW]) : [undefined];
  if (given.every((older) => older?.spec.name === name))
    return [...new Set((given as WorkflowDefinition[]).flatMap((older) => [older, ...older.previous]))];
  const fix = `Give a list of older workflows, newest first, each named "${name}". A run knows its workflow by name.`;
  problems.push({ code: "invalid_option", message: `Its "previous" is not a list of workflows of its name.`, fix });
  return [];
}

/** Checks a flow against its state, and throws a `DefinitionError` that lists every problem. */
export function workflow<
  F extends Fields,
  Context,
  const I extends FieldName<keyof F> = never,
  const R extends FieldName<keyof F> = never,
>(options: WorkflowOptions<F, Context, I, R>): Workflow<Supplied<F, I>, Picked<OutputsOf<F>, R>, Context, F> {
  const { name, input, result, flow, onFailure, sample } = options;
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
  const previous = listPrevious(name, options.previous ?? [], misspelt);
  const independent = INDEPENDENT.safeParse(options.independent).data ?? {};
  misspelt.push(...independenceNameProblems(independent, state.fields));
  const labels = [...new Set(LABELS.safeParse(options.labels).data)];
  return define(
    { name, fields: state.fields, input, result, flow, onFailure, previous, independent, labels, replaced: new Map() },
    state,
    sample,
    misspelt,
  ) as never;
}
