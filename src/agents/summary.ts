import type { Problem } from "../core/errors.js";
import { MODEL, type Model } from "../core/model.js";
import { ANY, COUNT } from "../core/options.js";
import type { Field, Fields } from "../core/state/field.js";
import { type FieldName, parseFieldRef } from "../core/state/field-refs.js";
import type { OwnRules, SharedOptions } from "../core/steps/contract.js";
import { type Attempt, parseContract, type StateDefinition, type StepDefinition } from "../core/steps/definition.js";
import { invalidOption } from "../core/steps/problems.js";
import type { Values } from "../core/values/copy.js";
import { type JsonSchema, toJsonSchema, toText } from "../core/values/json.js";
import { countTokens, fits } from "../core/values/tokens.js";
import { asHandoff, buildAnswerFormat, writeProblems, wrongShape } from "./envelope.js";
import { extractSummary } from "./extractive-summary.js";
import { checkFiles, missingModel, resolveModel } from "./model-turn.js";
import { listFiles } from "./models/attachments.js";
import { dropReasoning, tryJson } from "./models/final-answer.js";
import { buildPrompt } from "./models/prompt.js";
import { maskInputs } from "./request-mask.js";
import { runToolLoop } from "./tool-loop.js";

export interface SummaryOptions<F extends Fields, From extends FieldName<keyof F>, To extends keyof F & string>
  extends SharedOptions<F> {
  from: From;
  /** A field that holds text. */
  to: To;
  maxTokens: number;
  model?: Model;
}

type AnySummary = SummaryOptions<Fields, string, string>;

const OPTIONS: OwnRules<AnySummary> = { from: ANY, to: ANY, maxTokens: COUNT.nonoptional(), model: MODEL };

/** The part of the written field's schema that takes text, if any does. */
function textSchemaOf({ state }: StepDefinition, to: string): JsonSchema | undefined {
  const json = toJsonSchema((state.fields[to] as Field).schema);
  const takesText = (part: JsonSchema): boolean =>
    !part.enum && !("const" in part) && [part.type ?? "string"].flat().includes("string");
  return ((json.anyOf ?? json.oneOf ?? [json]) as JsonSchema[]).find(takesText);
}

function summaryProblems(step: StepDefinition, options: AnySummary): Problem[] {
  const { name } = step;
  const to = parseFieldRef(options.to).name;
  const misplaced = ["reads", "writes", "refs"].filter((key) => key in options);
  const notText: Problem = {
    code: "unsupported_schema",
    step: name,
    field: to,
    message: `Step "${name}" writes a summary to "${to}", which does not hold text.`,
    fix: "Make the field a z.string(), or use a state.agent for a typed summary.",
  };
  return [
    ...misplaced.map((key) => invalidOption(name, `is a summary, and has "${key}"`, 'Use "from" and "to" alone.')),
    ...(textSchemaOf(step, to) ? writeProblems(step) : [notText]),
  ];
}

function instructionsFor(maxTokens: number): string {
  const length = `at most ${maxTokens} tokens, which is about ${Math.ceil(maxTokens * 0.6)} words`;
  return `Summarise the input in ${length}, in its own language. Keep names, figures, conclusions and doubts. Add nothing.`;
}

/** A model with no strict mode may simply write the summary. */
function wrapProse(reply: string, to: string): string {
  const { text, objects, mayQuoteTag } = dropReasoning(reply);
  const triesJson =
    /^(\{|```|~~~)|\{\s*"(output|status)"/.test(text) || objects.some((json) => "output" in json || to in json);
  if (triesJson || mayQuoteTag || text === "") return reply;
  const unquoted = tryJson(text);
  return JSON.stringify({ output: { [to]: typeof unquoted === "string" ? unquoted : text } });
}

async function summarise(step: StepDefinition, options: AnySummary, attempt: Attempt): Promise<unknown> {
  const { maxTokens } = options;
  const { inputs, needsConfidence } = attempt;
  const [source, to] = [inputs[parseFieldRef(options.from).name], parseFieldRef(options.to).name];
  const length = (textSchemaOf(step, to)?.maxLength as number | undefined) ?? Number.POSITIVE_INFINITY;
  const budget = { tokens: maxTokens, length };
  // Text that is taken word for word is certain.
  const taken = (text: string): unknown =>
    asHandoff({ output: { [to]: text }, ...(needsConfidence && { confidence: 1 }) });
  const whole = toText(source);
  const hasFiles = listFiles(source).length > 0;
  if (!hasFiles && fits(whole, budget)) return taken(whole);
  const model = await resolveModel(attempt, options.model, true);
  if (!model && hasFiles)
    throw missingModel("its source holds a file, which only a model can read. Give the run a model.");
  if (!model) return taken(extractSummary(source, budget));
  const visible = await maskInputs(step, attempt);
  checkFiles(visible);

  const { schema, read } = buildAnswerFormat(step, { issues: [], needsConfidence });
  const prompt = buildPrompt(instructionsFor(maxTokens), visible);
  const envelope = read(
    wrapProse(await runToolLoop(model, { prompt, schema, tools: [], refs: [], maxTurns: 2 }, attempt), to),
  );
  if (envelope.status === "failed") return asHandoff(envelope);
  const summary = (envelope.output as Values)[to];
  if (typeof summary !== "string" || summary.trim() === "") throw wrongShape(`the reply has no text in "${to}".`);
  if (fits(summary, budget)) return asHandoff(envelope);
  const shortened = {
    settled: `Shortened the model's summary to fit ${maxTokens} tokens`,
    because: `it held ${countTokens(summary)}`,
  };
  return asHandoff({
    ...envelope,
    output: { [to]: extractSummary(summary, budget) },
    decisions: [envelope.decisions, shortened].flat(),
  });
}

export function summaryStep(state: StateDefinition, name: string, options: AnySummary): StepDefinition {
  const step: StepDefinition = {
    kind: "summary",
    ...parseContract(state, name, { ...options, reads: [options.from], writes: [options.to] }, OPTIONS),
    settings: options.maxTokens,
    body: (attempt) => summarise(step, options, attempt),
    problems: () => summaryProblems(step, options),
  };
  return step;
}
