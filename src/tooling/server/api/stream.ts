// A run's audit as server-sent events.
import { setTimeout as sleep } from "node:timers/promises";
import { streamSSE } from "hono/streaming";
import { counted } from "../../../core/text/wording.js";
import { hasEnded } from "../../../durable/runs/run.js";
import { watchRun } from "../../../durable/runs/watch.js";
import { authorise } from "../guards.js";
import { Refusal, toRefusal } from "../refusal.js";
import type { Call } from "../route.js";
import { formatMasked } from "./audit.js";

/** How often a stream checks its user's access, and sends a comment so that no proxy closes it for its silence. */
const CHECK_MS = 5000;

/** A check that hangs counts as failed, or it would keep the stream open. */
async function checkAccess(call: Call): Promise<void> {
  const user = await Promise.race([authorise({ ...call }, "operator"), sleep(CHECK_MS, undefined, { ref: false })]);
  if (!user) throw new Error(`authenticate() gave no answer in ${CHECK_MS} ms, so an event stream was closed.`);
  if (user.tenant !== call.user.tenant) throw new Refusal("forbidden", "You have left this run's tenant.");
}

export async function streamAudit(call: Call, id: string): Promise<Response> {
  const { http, server, user } = call;
  const last = http.req.header("last-event-id") || "0";
  if (!/^\d{1,15}$/.test(last)) throw new Refusal("bad_request", "Last-Event-ID must be the id of an event: a number.");
  const record = await call.records.load(id);
  // This is how an EventSource is told to stop reconnecting.
  if ((hasEnded(record.status) || record.status === "failed") && Number(last) >= record.seq)
    return http.body(null, 204);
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
    let isWriting = false;
    const refuse = async (error: unknown): Promise<void> => {
      if (ended.signal.aborted) return;
      ended.abort();
      const { code, message } = toRefusal(error);
      // A reader that has stalled would never take its last event.
      if (isWriting) return stream.abort();
      await stream.writeSSE({ event: "error", data: JSON.stringify({ code, message }) });
    };
    const keepAlive = (): unknown => isWriting || stream.write(": open\n\n");
    let refused: Promise<void> | undefined;
    const check = (): unknown => checkAccess(call).then(keepAlive, (error) => (refused ??= refuse(error)));
    const timer = setInterval(check, CHECK_MS).unref();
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
      const entries = watchRun(call.records, id, { after: Number(last), signal: ended.signal });
      for await (const [seq, data] of formatMasked(call, record, entries)) {
        if (ended.signal.aborted) break;
        isWriting = true;
        await stream.writeSSE({ id: String(seq), data });
        isWriting = false;
      }
      await refused;
    } catch (error) {
      await refuse(error);
    } finally {
      ended.abort();
    }
  });
}
