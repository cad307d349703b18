// Waits as LangGraph's interrupts.
import { type Interrupt, interrupt, isGraphInterrupt } from "@langchain/langgraph";
import { StepError } from "../errors.js";
import { isPlainObject } from "../serialization/copy.js";
import { toJson } from "../serialization/json.js";
import type { Fields } from "../state/field.js";
import type { Recorder } from "../steps/recorder.js";
import { type Answer, buildAnswerSchema, parseAnswer, subjectOf } from "../waits/questions.js";
import type { WaitRequest, Waits } from "../waits/wait.js";
import { getCheckpointer, insideNode, isAnswered, type NodeConfig, peekAnswer, servedUser } from "./internals.js";

/** A durable run checks an answer before it resumes, and keeps the question itself, with its values' real types. */
function askDurably(request: WaitRequest): Answer {
  for (;;) {
    // After a crash, the engine can offer a node's first answer to its second question.
    const answer = interrupt<string, Answer>(request.step);
    if (answer.about === subjectOf(request)) return answer;
  }
}

async function ask(fields: Fields, request: WaitRequest, config: NodeConfig): Promise<Answer> {
  const { kind, step, question, shown, byKey } = request;
  if (!getCheckpointer(config)) {
    const fix = "Compile it with { checkpointer } and pass a thread_id, or start it with openDatabase().";
    throw new StepError(
      "step_failed",
      step,
      `Step "${step}" must wait for a person, but the graph cannot pause. ${fix}`,
    );
  }
  let raw = peekAnswer(config);
  let by = servedUser(config).name;
  if (byKey && isPlainObject(raw) && typeof raw[byKey] === "string") {
    const { [byKey]: name, ...rest } = raw;
    [raw, by] = [rest, by ?? (name as string)];
  }
  const answer = raw === undefined ? undefined : await parseAnswer(fields, request, raw, by);
  const schema = buildAnswerSchema(fields, request);
  insideNode(config, () =>
    interrupt({ kind, step, question, shown: toJson(shown), schema }, { responseSchema: schema }),
  );
  return answer as Answer;
}

/** Each wait that opens is added to `open`. */
export function graphWaits(fields: Fields, config: NodeConfig, open: Interrupt[], recorder?: Recorder): Waits {
  return {
    async check(request) {
      try {
        return recorder ? insideNode(config, () => askDurably(request)) : await ask(fields, request, config);
      } catch (error) {
        if (!isGraphInterrupt(error)) throw error;
        const { byKey: _, ...asked } = request;
        recorder?.asked(error.interrupts[0]?.id as string, asked);
        open.push(...error.interrupts);
        return undefined;
      }
    },
    isAnswered: () => isAnswered(config),
  };
}
