// A long audit over HTTP.
import { expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { defineState, output, workflow } from "../../../src/index.js";
import { newAddress } from "../../support/databases.js";
import { serve, USERS } from "./workflows.js";

/** Twelve rounds, each of which writes 300 kB. */
async function withLongRun(options?) {
  const state = defineState({ page: output(z.string()) });
  let round = 0;
  const write = state.step("write", { writes: ["page"], run: () => ({ page: `${++round}`.padEnd(300_000, ".") }) });
  const loop = state.repeat("loop", { flow: [write], reads: [], until: () => round === 12, max: 12 });
  const flow = workflow({ name: "long", state, input: [], result: [], flow: [loop] });
  const server = await serve([flow], onTestFinished, { address: await newAddress(), ...options });
  await server.acme.runs(flow).start({}, { id: "R" });
  return { ...server, hashes: (await server.acme.audit("R")).map(({ hash }) => hash) };
}

test("pages an audit by count and by size, and gives it whole to a client that asks for no page", async () => {
  const { api, send, hashes } = await withLongRun();
  const whole = await (await send("olga", "/api/runs/R/audit")).json();
  expect(whole.map(({ hash }) => hash)).toEqual(hashes);
  const pages = [];
  for (let cursor = ""; cursor !== undefined; cursor = pages.at(-1).cursor)
    pages.push(await api("olga", `/runs/R/audit?limit=500&cursor=${cursor}`));
  expect(pages.flatMap(({ entries }) => entries)).toEqual(whole);
  expect(pages.filter((page) => JSON.stringify(page).length > 1_400_000)).toEqual([]);
  expect(await api("olga", "/runs/R/audit?limit=1&cursor=2")).toEqual({ http: 200, entries: [whole[2]], cursor: "3" });
  expect(await api("olga", "/runs/R/audit?cursor=x")).toMatchObject({ http: 422 });
});

test("a reader that stalls has not loaded the entries ahead of it, and is told if they are erased", async () => {
  const { send, acme } = await withLongRun();
  const [stream, list] = [await send("olga", "/api/runs/R/stream"), await send("olga", "/api/runs/R/audit")];
  const reader = stream.body.getReader();
  for (let chunk = 0; chunk < 3; chunk += 1) await reader.read();
  await acme.erase("R");
  let rest = "";
  for (let next = await reader.read(); !next.done; next = await reader.read()) rest += Buffer.from(next.value);
  expect([rest.length < 700_000, rest.slice(-200)]).toEqual([true, expect.stringContaining('"code":"not_found"')]);
  await expect(list.json()).rejects.toThrow();
});

test("a reader that stalls and loses its access gets no more than was on its way", async () => {
  let user = USERS.olga;
  const { send } = await withLongRun({ authenticate: () => user });
  vi.useFakeTimers({ toFake: ["setInterval", "clearInterval"] });
  onTestFinished(() => void vi.useRealTimers());
  const stream = await send("olga", "/api/runs/R/stream");
  user = undefined;
  await vi.advanceTimersByTimeAsync(15_000);
  expect((await stream.text()).length).toBeLessThan(700_000);
});

test("answers a reconnect with 204 once the run has ended and the client has every entry", async () => {
  const { send, hashes } = await withLongRun();
  const reconnect = (seq) => send("olga", "/api/runs/R/stream", undefined, { "last-event-id": String(seq) });
  expect(await (await reconnect(hashes.length - 1)).text()).toContain('"kind":"end"');
  expect((await reconnect(hashes.length)).status).toBe(204);
});
