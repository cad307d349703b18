// What a graph shows of its values. The LangGraph server gets their JSON forms: it calls JSON.stringify on
// all that it is given, which empties a Map and throws on a BigInt.
import { IterableReadableStream } from "@langchain/core/utils/stream";
import { type Interrupt, isInterrupted, type StateSnapshot } from "@langchain/langgraph";
import { BatonError } from "../../core/errors.js";
import { isPlainObject, mapValues, type Values } from "../../core/values/copy.js";
import { Sealed, unseal } from "../../core/values/sealed.js";

/** Gives a value as the server is to send it. */
type Serve = (value: unknown) => unknown;

/** The server names the graph and its assistant in a run's `configurable`. */
export function isServed({ graph_id, assistant_id }: Values = {}): boolean {
  return typeof graph_id === "string" && typeof assistant_id === "string";
}

/** A node's update is sealed for the checkpointer; whoever reads it gets the plain values. */
function opened(update: unknown): unknown {
  return isPlainObject(update) ? mapValues(update, (stored) => unseal(stored).value) : update;
}

/** What a question shows is sealed too. */
function openedInterrupt(interrupt: Interrupt): Interrupt {
  return isPlainObject(interrupt.value) ? { ...interrupt, value: opened(interrupt.value) } : interrupt;
}

function openedPayload(mode: unknown, given: unknown): unknown {
  if (!isPlainObject(given)) return given;
  if (isInterrupted(given)) return { ...given, __interrupt__: given.__interrupt__.map(openedInterrupt) };
  const { interrupts } = given;
  const isTask = mode === "tasks" && Array.isArray(interrupts);
  const payload: Values = isTask ? { ...given, interrupts: interrupts.map(openedInterrupt) } : given;
  if (mode === "updates") return mapValues(payload, opened);
  if (mode === "debug") return { ...payload, payload: openedPayload("tasks", payload.payload) };
  if (mode !== "tasks" && mode !== "checkpoints") return payload;
  if (Array.isArray(payload.tasks))
    return { ...payload, tasks: payload.tasks.map((task) => openedPayload("tasks", task)) };
  return "result" in payload ? { ...payload, result: opened(payload.result) } : payload;
}

/** A chunk is its payload, perhaps after a namespace and a mode. */
export function shownChunk(chunk: unknown, streamMode: unknown, serve: Serve | undefined): unknown {
  const parts = Array.isArray(chunk) && streamMode !== "values" ? chunk : undefined;
  const mode = typeof parts?.at(-2) === "string" ? parts.at(-2) : streamMode;
  const shown = parts ? parts.with(-1, openedPayload(mode, parts.at(-1))) : openedPayload(mode, chunk);
  return serve ? serve(shown) : shown;
}

/** An event of `streamEvents`, which holds a node's input or its update. */
function shownEvent(event: { data?: Values }, serve: Serve): unknown {
  const open = (part: unknown): unknown =>
    part instanceof Sealed ? part.value : isPlainObject(part) ? mapValues(part, open) : part;
  return { ...event, data: serve(open(event.data)) };
}

/** What `streamEvents` gives. On the server, each node's own events hold values that it must be able to send. */
export function shownEvents(events: unknown, call: { version: string; configurable?: Values }, serve: Serve): unknown {
  if (call.version === "v3" || !isServed(call.configurable) || "encoding" in call) return events;
  const shown = new TransformStream({ transform: (event, out) => out.enqueue(shownEvent(event, serve)) });
  return IterableReadableStream.fromReadableStream((events as ReadableStream).pipeThrough(shown));
}

/** A snapshot with each task's stored result opened, and on the server with every value in its JSON form. */
export function shownState(snapshot: StateSnapshot, serve: Serve): StateSnapshot {
  // The server's checkpointer puts the graph's name in every checkpoint's metadata.
  const served = snapshot.metadata !== undefined && "graph_id" in snapshot.metadata;
  const show = served ? serve : (value: unknown): unknown => value;
  const tasks = snapshot.tasks.map((task) => ({
    ...task,
    interrupts: task.interrupts.map(openedInterrupt),
    ...(task.result !== undefined && { result: show(opened(task.result)) }),
    ...(task.state && "values" in task.state && { state: shownState(task.state, serve) }),
  }));
  return { ...snapshot, values: show(snapshot.values), tasks };
}

/** The server answers "Internal Server Error" to any error that does not bring its own response. */
export function withResponse(error: unknown): unknown {
  if (!(error instanceof BatonError)) return error;
  const getResponse = (): Response => Response.json({ code: error.code, message: error.message }, { status: 422 });
  return Object.defineProperty(error, "getResponse", { value: getResponse });
}
