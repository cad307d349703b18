import type { AuditEntry } from "./entries.js";
import { Replay } from "./replay.js";

export type { Replay as Trace } from "./replay.js";
export type { Visit } from "./scope.js";
export const buildTrace = (audit: AuditEntry[], active?: string[]): Replay => new Replay(audit, active);
