// A durable graph as a node of another graph, which holds the thread and is given the answers.

import type { Values } from "../../core/values/copy.js";
import {
  checkpointConfig,
  countSubgraphCall,
  forgetBareAnswer,
  getCheckpointer,
  getTaskId,
  hasAnswersById,
  mayHaveRun,
  type NodeConfig,
  openQuestions,
  peekAnswer,
  peekAnswerById,
} from "../internals.js";

export function identifyCaller(config: NodeConfig): { id: string; mayHaveRun: boolean } {
  return { id: `${getTaskId(config)} ${countSubgraphCall(config)}`, mayHaveRun: mayHaveRun(config) };
}

/** The answers to what this node last asked, by id. A bare one is given as it is if several questions were open. */
export async function takeParentAnswers(config: NodeConfig): Promise<unknown> {
  const saved = await getCheckpointer(config)?.getTuple(checkpointConfig(config));
  const asked = saved ? openQuestions(saved, getTaskId(config)) : [];
  const bare = peekAnswer(config);
  if (bare !== undefined && !hasAnswersById(config) && asked.length > 0) {
    await forgetBareAnswer(config);
    return asked.length === 1 ? { [asked[0] as string]: bare } : bare;
  }
  const answers: Values = {};
  for (const id of asked) if (peekAnswerById(config, id) !== undefined) answers[id] = peekAnswerById(config, id);
  return Object.keys(answers).length > 0 ? answers : undefined;
}
