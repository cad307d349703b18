// A chat's messages. They are kept as events are, each under its id, but any of the user's turns takes the next one.

import { qualifyName } from "../../../core/flow/paths.js";
import { encode } from "../../../core/values/codec.js";
import type { Values } from "../../../core/values/copy.js";
import { hashText } from "../../../core/values/parts.js";
import { type Driver, execute, insert, type Work } from "../driver.js";
import { type Parts, saveParts } from "../parts.js";
import { hasEvent, readEvents } from "./event-rows.js";
import { answerWait, selectWaits, TURN } from "./wait-rows.js";

export interface ChatMessage {
  id: string;
  text: string;
  by: string;
  /** The parsed answer that it is to each of the user's steps, by qualified name. */
  outputs: Record<string, Values>;
}

/** As `taken`, it keeps a message from every query of events. */
const QUEUED = 2;

const toKey = (id: string): string => JSON.stringify([id]);

export const hasMessage = (thread: number, id: string): Work<boolean> => hasEvent(thread, toKey(id));

/** Of one that has been `taken` already, only the id matters. It enters the audit as an answer, so never as an event. */
export function* saveMessage(thread: number, message: ChatMessage, now: number, taken = false): Work<void> {
  const parts: Parts = new Map();
  const row = [thread, hashText(toKey(message.id)), "", now, taken ? 1 : QUEUED, 1, encode(message, { parts })];
  yield* insert("baton_events", ["thread", "key", "topic", "sent_at", "taken", "audited", "body"], [row]);
  yield* saveParts(thread, parts);
}

/** Oldest first. */
export function* selectQueued(driver: Driver, thread: number): Work<(ChatMessage & { position: number })[]> {
  const rows = yield* readEvents<ChatMessage>(driver, thread, `taken = ${QUEUED}`);
  return rows.map(({ event, position }) => ({ ...event, position }));
}

/** Gives each open turn the oldest message that answers it. */
export function* deliverMessages(driver: Driver, thread: number, now: number): Work<void> {
  for (const wait of yield* selectWaits(driver, `thread = ? AND state = 'open' AND ${TURN} ORDER BY position`, thread))
    for (const { id, by, outputs, position } of yield* selectQueued(driver, thread)) {
      const output = outputs[qualifyName(wait.step)];
      if (!output) continue;
      if (yield* answerWait(driver, wait, { by, output, messageId: id }, now))
        yield* execute("UPDATE baton_events SET taken = 1 WHERE position = ?", position);
      break;
    }
}
