import type { z } from "zod";
import type { AnyTool } from "./agents/agent.js";
import { type AgentOptions, agentStep } from "./agents/agent.js";
import { type SummaryOptions, summaryStep } from "./agents/summary.js";
import type { ConversationName } from "./core/conversation/field.js";
import type { CallMaps } from "./core/flow/call.js";
import type { AnyWorkflow } from "./core/flow/definition.js";
import {
  type BranchOptions,
  createFlowItem,
  type Element,
  type FirstOfOptions,
  type FlowItem,
  type ForEachOptions,
  type MachineOptions,
  type NamedElement,
  type RepeatOptions,
} from "./core/flow/elements.js";
import { checkState, type Fields } from "./core/state/field.js";
import type { Flat, InputsOf, OutputsOf, Picked } from "./core/state/field-refs.js";
import { type CodeOptions, codeStep } from "./core/steps/code-step.js";
import type { Inputs, Read, ReadValues, Returned, Write } from "./core/steps/contract.js";
import type { StateDefinition, StepDefinition } from "./core/steps/definition.js";
import { invokeStep } from "./core/steps/invoke.js";
import { DEFINITION, type HandNode, type Step } from "./core/steps/step.js";
import type { EventOptions, SleepOptions } from "./core/waits/define-steps.js";
import { eventStep, type HumanOptions, humanStep, sleepStep } from "./core/waits/define-steps.js";
import type { StateHandle, WorkflowTypes } from "./define-workflow.js";
import type { StateAnnotation } from "./langgraph/annotation.js";
import { createAnnotation } from "./langgraph/annotation.js";
import { ENGINE } from "./langgraph/internals.js";
import { settleNode, standaloneNode } from "./langgraph/standalone.js";

/** `Given` is the context as a caller passes it, and `Context` as a step receives it. */
type StepOf<F extends Fields, Given, Context, Name extends string, R, W, Refs, C = never> = Step<
  Name,
  Flat<
    ReadValues<F, Exclude<R | Refs, BuiltIn>> & Partial<ReadValues<F, Extract<R, BuiltIn>> & Picked<InputsOf<F>, C>>
  >,
  Picked<OutputsOf<F>, W | C>,
  Given,
  { inputs: Inputs<F, R | C, Refs>; context: Context; writes: W; fields: F }
>;
type BuiltIn = Read<Record<never, never>>;

export interface State<F extends Fields = Fields, Given = unknown, Context = Given> extends StateHandle<F, Given> {
  /** A step that runs code. */
  step<
    Name extends string,
    Result extends Returned<F, W>,
    const R extends Read<F> = never,
    const W extends Write<F> = never,
    const Refs extends Write<F> = never,
  >(name: Name, options: CodeOptions<F, Context, R, W, Refs, Result>): StepOf<F, Given, Context, Name, R, W, Refs>;
  /** A step that asks a model for its writes. */
  agent<
    Name extends string,
    Result extends Returned<F, W>,
    const R extends Read<F> = never,
    const W extends Write<F> = never,
    const Refs extends Write<F> = never,
    T extends AnyTool = AnyTool,
    C extends ConversationName<F> = never,
  >(
    name: Name,
    options: AgentOptions<F, Context, R, W, Refs, Result, T, C>,
  ): StepOf<F, Given, Context, Name, R, W, Refs, C>;
  /** A step that pauses, shows a person its reads, and takes their answer as its writes. */
  human<
    Name extends string,
    const R extends Read<F> = never,
    const W extends Write<F> = never,
    const Refs extends Write<F> = never,
    By extends keyof F & string = never,
    C extends ConversationName<F> = never,
  >(name: Name, options: HumanOptions<F, R, W, Refs, By, C>): StepOf<F, Given, Context, Name, R, W | `${By}?`, Refs, C>;
  /** A step that waits for `runs.send()`, and takes the event's value as its writes. */
  event<
    Name extends string,
    const R extends Read<F> = never,
    const W extends Write<F> = never,
    By extends keyof F & string = never,
  >(name: Name, options: EventOptions<F, R, W, By>): StepOf<F, Given, Context, Name, R, W | `${By}?`, never>;
  /** A step that waits for a length of time, or until a date. */
  sleep<Name extends string, const R extends Read<F> = never>(
    name: Name,
    options: SleepOptions<F, R>,
  ): StepOf<F, Given, Context, Name, R, never, never>;
  /** A step that shortens one field into another, within a budget of tokens. */
  summary<Name extends string, From extends Write<F>, To extends keyof F & string>(
    name: Name,
    options: SummaryOptions<F, From, To>,
  ): StepOf<F, Given, Context, Name, From, To, never>;
  /** Runs one of several cases. */
  branch<Case extends string, const R extends Read<F> = never>(
    name: string,
    options: BranchOptions<F, R, Case>,
  ): FlowItem;
  /** Waits for several things at once, and runs the case of the first to come. */
  firstOf<Case extends string>(name: string, options: FirstOfOptions<F, Case>): FlowItem;
  /** Runs a flow again until a condition holds. */
  repeat<const R extends Read<F> = never>(name: string, options: RepeatOptions<F, R>): FlowItem;
  /** Goes from state to state, and runs the flow of each, until one has no `next`. */
  machine<const Reads>(name: string, options: MachineOptions<F, Reads>): FlowItem;
  /** Runs a flow once for each item of a list. */
  forEach(name: string, options: ForEachOptions<F>): FlowItem;
  /** Runs another workflow as part of this run. It sees its input and nothing else. */
  call<
    Input,
    Result,
    Child extends Fields,
    const I extends Record<string, string>,
    const R extends Record<string, string>,
  >(
    name: string,
    options: { workflow: AnyWorkflow & WorkflowTypes<Input, Result, Child> } & CallMaps<F, Child, Input, Result, I, R>,
  ): FlowItem;
  /** The state for a hand-written graph: `new StateGraph(state.annotation)`. */
  readonly annotation: StateAnnotation<F>;
  /** A node for a hand-written graph that acts on any `"escalate"` or `"fail"` merge still open. */
  readonly settle: HandNode;
}

function createStep(definition: StepDefinition): Step<string, unknown, unknown, unknown> {
  definition.state.steps.push(definition);
  return {
    name: definition.name,
    get node(): HandNode {
      return standaloneNode(definition) as HandNode;
    },
    invoke: (inputs, options) => invokeStep(ENGINE, definition, inputs, options),
    [DEFINITION]: definition,
  };
}

/** Declares a workflow's fields, and the clients and secrets that its steps get as `ctx.context`. */
export function defineState<F extends Fields, C extends z.ZodType = z.ZodUnknown>(
  fields: F,
  options?: { context?: C },
): State<F, z.input<C>, z.output<C>> {
  checkState(fields, options);
  const definition: StateDefinition = { fields: { ...fields }, context: options?.context, steps: [] };
  const step =
    (define: (state: StateDefinition, name: string, options: never) => StepDefinition) =>
    (name: string, own: object): Step =>
      createStep(define(definition, name, (own ?? {}) as never));
  const item =
    (kind: Element["kind"]) =>
    (name: string, own: object): FlowItem =>
      createFlowItem({ kind, name, options: own ?? {} } as Element);
  const state: Record<Exclude<keyof State, symbol> | NamedElement["kind"], unknown> & StateHandle<F, unknown> = {
    step: step(codeStep),
    agent: step(agentStep),
    human: step(humanStep),
    event: step(eventStep),
    sleep: step(sleepStep),
    summary: step(summaryStep),
    branch: item("branch"),
    firstOf: item("firstOf"),
    repeat: item("repeat"),
    machine: item("machine"),
    forEach: item("forEach"),
    call: item("call"),
    annotation: createAnnotation(definition.fields),
    settle: settleNode(definition),
    [DEFINITION]: definition,
  };
  return state as State<F, z.input<C>, z.output<C>>;
}
