// Pausing for a person, with LangGraph's `interrupt`.
import { interrupt, isGraphInterrupt } from "@langchain/langgraph";
import { StepError } from "../errors.js";
import { checkpointerOf, insideNode, type NodeConfig, peekAnswer } from "../langgraph/internals.js";
import { MASK } from "../redaction/scrub.js";
import { isPlainObject, mapValues, type Values } from "../serialization/copy.js";
import { toJson } from "../serialization/json.js";
import type { Fields } from "../state/field.js";
import { type Answer, type Asked, buildAnswerSchema, parseAnswer, subjectOf } from "../waits/questions.js";
import type { Recorder } from "./recorder.js";
import { type Runtime, servedUser } from "./runtime.js";

export interface Asker {
  runtime: Runtime;
  config: NodeConfig;
}

/** A durable run checks an answer before it resumes, and keeps the question itself, with its values' real types. */
function askDurably(recorder: Recorder, asked: Asked): Answer {
  try {
    for (;;) {
      // After a crash, the engine can offer a node's first answer to its second question.
      const answer = interrupt<string, Answer>(asked.step);
      if (answer.about === subjectOf(asked)) return answer;
    }
  } catch (error) {
    if (isGraphInterrupt(error)) recorder.asked(error.interrupts[0]?.id as string, asked);
    throw error;
  }
}

/** Gives the answer, or pauses the run until there is one. A plain graph's caller may name themselves under `byKey`. */
export async function ask(fields: Fields, asked: Asked, { runtime, config }: Asker, byKey?: string): Promise<Answer> {
  const { recorder } = runtime;
  if (recorder) return insideNode(config, () => askDurably(recorder, asked));
  if (!checkpointerOf(config)) {
    const fix = "Compile it with { checkpointer } and pass a thread_id, or start it with openDatabase().";
    throw new StepError(
      "step_failed",
      asked.step,
      `Step "${asked.step}" must wait for a person, but the graph cannot pause. ${fix}`,
    );
  }
  let raw = peekAnswer(config);
  let by = servedUser(config).name;
  if (byKey && isPlainObject(raw) && typeof raw[byKey] === "string") {
    const { [byKey]: name, ...rest } = raw;
    [raw, by] = [rest, by ?? (name as string)];
  }
  const answer = raw === undefined ? undefined : await parseAnswer(fields, asked, raw, by);
  const schema = buildAnswerSchema(fields, asked);
  const { kind, step, question, shown } = asked;
  insideNode(config, () =>
    interrupt({ kind, step, question, shown: toJson(shown), schema }, { responseSchema: schema }),
  );
  return answer as Answer;
}

/** Asks for a review, and fails the run if it is a rejection. */
export async function review(fields: Fields, asked: Omit<Asked, "kind">, asker: Asker): Promise<Answer> {
  const answer = await ask(fields, { kind: "review", ...asked }, asker);
  if (answer.action !== "reject") return answer;
  throw recordError(
    asker.runtime,
    new StepError("rejected", asked.step, `"${asked.step}" was rejected by ${answer.by}: ${answer.reason}`),
  );
}

/** Puts a failure that no attempt recorded into the audit. */
export function recordError({ recorder }: Runtime, error: StepError, details?: object): StepError {
  recorder?.note({ kind: "error", step: error.step, code: error.code, message: error.message, ...details });
  return error;
}

export function masked(values: Values, sensitive: ReadonlySet<string>, allowed: readonly string[] = []): Values {
  return mapValues(values, (value, name) => (sensitive.has(name) && !allowed.includes(name) ? MASK : value));
}
