import type { BaseChannel, BaseCheckpointSaver, CompiledStateGraph } from "@langchain/langgraph";
import type { Flat } from "../../core/state/field-refs.js";
import type { Decision, OpenIssue } from "../../core/state/notes.js";

export type GraphCheckpointer = BaseCheckpointSaver;

type Notes = { decisions: Decision[]; openIssues: OpenIssue[] };
type ChannelsOf<T> = { [K in keyof T]-?: BaseChannel<T[K], T[K]> };

/** What `compile()` gives, typed by the workflow's input, result and fields. */
export type WorkflowGraph<Input, Result, Values = Record<string, unknown>> = CompiledStateGraph<
  Flat<Partial<Values> & Notes>,
  Partial<Values>,
  string,
  ChannelsOf<Input>,
  ChannelsOf<Flat<Result & Notes>>
>;
