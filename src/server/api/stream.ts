// A run's audit as server-sent events.
import { streamSSE } from "hono/streaming";
import type { AuditEntry } from "../../audit/entries.js";
import { hasSecrets, redactAudit } from "../../insight/redact.js";
import { watchRun } from "../../runs/watch.js";
import { toJson } from "../../serialization/json.js";
import { counted } from "../../text/wording.js";
import { Refusal, toRefusal } from "../refusal.js";
import type { Call } from "../route.js";
import { loadSecretAudit } from "../runs.js";

/** A proxy closes a connection that stays silent, and a run can wait for weeks. */
const KEEP_ALIVE_MS = 15_000;

async function* watchMasked(call: Call, id: string, after: number, signal: AbortSignal): AsyncGenerator<AuditEntry> {
  const { records } = call;
  let isSecret = !!(await loadSecretAudit(call, id));
  let masked: AuditEntry[] = [];
  for await (const entry of watchRun(records, id, { after, signal })) {
    isSecret ||= hasSecrets([entry]);
    // Masking needs the whole audit. One reading of it serves all the entries that it holds.
    if (isSecret && entry.seq > masked.length) masked = redactAudit(await records.audit(id));
    yield isSecret ? (masked[entry.seq - 1] as AuditEntry) : entry;
  }
}

export async function streamAudit(call: Call, id: string): Promise<Response> {
  const { http, server, user } = call;
  const last = http.req.header("last-event-id") || "0";
  if (!/^\d{1,15}$/.test(last)) throw new Refusal("bad_request", "Last-Event-ID must be the id of an event: a number.");
  await call.records.load(id);
  // Nobody reads the body of a HEAD request, so its stream would never end.
  if (http.req.raw.method === "HEAD") return http.body(null, 200, { "content-type": "text/event-stream" });

  const countOpen = (): number => server.streams.get(user.tenant) ?? 0;
  if (countOpen() >= server.maxStreams) {
    const fault = `Your tenant has ${counted(server.maxStreams, "stream")} open, which is the limit`;
    throw new Refusal("too_many_streams", `${fault}. Close one first.`);
  }
  server.streams.set(user.tenant, countOpen() + 1);
  http.header("x-accel-buffering", "no");

  return streamSSE(http, async (stream) => {
    const ended = new AbortController();
    const keepAlive = (): Promise<unknown> => stream.write(": open\n\n");
    const timer = setInterval(keepAlive, KEEP_ALIVE_MS).unref();
    ended.signal.addEventListener("abort", () => {
      clearInterval(timer);
      server.streams.set(user.tenant, countOpen() - 1);
    });
    stream.onAbort(() => ended.abort());
    const hangUp = (): void => stream.abort();
    if (http.req.raw.signal.aborted) hangUp();
    http.req.raw.signal.addEventListener("abort", hangUp);
    try {
      await keepAlive();
      for await (const entry of watchMasked(call, id, Number(last), ended.signal))
        await stream.writeSSE({ id: String(entry.seq), data: JSON.stringify(toJson(entry)) });
    } catch (error) {
      if (ended.signal.aborted) return;
      const { code, message } = toRefusal(error);
      await stream.writeSSE({ event: "error", data: JSON.stringify({ code, message }) });
    } finally {
      ended.abort();
    }
  });
}
