// OpenTelemetry spans under the GenAI conventions. They hold names, counts and outcomes, and never content.
import {
  type Attributes,
  type Context,
  context,
  isSpanContextValid,
  type Span,
  SpanKind,
  SpanStatusCode,
  trace,
} from "@opentelemetry/api";
import { BatonError, StepError } from "../errors.js";

export interface OpenSpan {
  span: Span;
  /** The parent of the spans inside it. */
  context: Context;
}

type Operation = "invoke_workflow" | "invoke_agent" | "step" | "undo" | "chat" | "text_completion" | "execute_tool";

const NAME_ATTRIBUTES: Record<Operation, string> = {
  invoke_workflow: "gen_ai.workflow.name",
  invoke_agent: "gen_ai.agent.name",
  step: "baton.step.name",
  undo: "baton.step.name",
  chat: "gen_ai.request.model",
  text_completion: "gen_ai.request.model",
  execute_tool: "gen_ai.tool.name",
};

/** Gives nothing when no SDK is registered. */
export function startSpan(
  operation: Operation,
  name: string | undefined,
  attributes: Attributes,
  parent: Context = context.active(),
): OpenSpan | undefined {
  const options = {
    kind: operation === "chat" || operation === "text_completion" ? SpanKind.CLIENT : SpanKind.INTERNAL,
    attributes: {
      // The conventions have no operation for an undo, or for a step that is no agent.
      "gen_ai.operation.name": operation === "step" || operation === "undo" ? undefined : operation,
      [NAME_ATTRIBUTES[operation]]: name,
      ...attributes,
    },
  };
  const span = trace.getTracer("langgraph-baton").startSpan(name ? `${operation} ${name}` : operation, options, parent);
  return isSpanContextValid(span.spanContext()) ? { span, context: trace.setSpan(parent, span) } : undefined;
}

/** An error's words can quote content, so only its kind is kept. */
export function classifyError(error: unknown): string {
  if (error instanceof StepError || error instanceof BatonError) return error.code;
  return error instanceof Error ? error.name : "_OTHER";
}

export function endSpan(open: OpenSpan | undefined, attributes: Attributes, errorType?: string): void {
  if (errorType) open?.span.setStatus({ code: SpanStatusCode.ERROR }).setAttribute("error.type", errorType);
  open?.span.setAttributes(attributes).end();
}
