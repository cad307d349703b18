import { expect, test } from "vitest";
import { z } from "zod";
import { defineState, output, workflow } from "../../../src/index.js";
import { newAddress, until } from "../../support/databases.js";
import { open, thrownBy } from "../../support/runs.js";

const state = defineState({ ok: output(z.boolean()), sent: output(z.boolean()) });
const send = state.step("send", {
  reads: ["ok"],
  writes: ["sent"],
  run: ({ ok }) => (ok ? { sent: true } : Promise.reject(new Error("not allowed"))),
});
const flow = workflow({
  name: "sending",
  state,
  input: [],
  result: ["sent"],
  flow: [state.human("check", { reads: [], writes: ["ok"], question: "Send it?" }), send],
});

/** A run that waits for a person, and a second connection to watch it from. */
async function waitingRun() {
  const address = await newAddress();
  const runs = (await open(address)).tenant("acme").runs(flow);
  const other = await open(address);
  await runs.start({}, { id: "R" });
  return { runs, other, tenant: other.tenant("acme") };
}

function follow(entries) {
  const seen = [];
  const ended = (async () => {
    for await (const entry of entries) seen.push(entry);
    return seen;
  })();
  return { seen, ended };
}

test("gives each entry once to every watcher, through a pause and to the run's end", async () => {
  const { runs, tenant } = await waitingRun();
  const [whole, later] = [follow(tenant.watch("R")), follow(runs.watch("R", { after: 2 }))];
  await until(() => whole.seen.length > 0);
  await runs.answer("R", "check", { ok: true });

  const audit = await runs.audit("R");
  expect(audit.at(-1).kind).toBe("end");
  expect(await whole.ended).toEqual(audit);
  expect(await later.ended).toEqual(audit.slice(2));
  expect(await follow(tenant.watch("R", { after: 1000 })).ended).toEqual([]);
});

test.each([
  ["fails", (runs) => runs.answer("R", "check", { ok: false }), "error"],
  ["is cancelled", (runs) => runs.cancel("R"), "end"],
])("ends when the run %s", async (_, act, last) => {
  const { runs, tenant } = await waitingRun();
  const { ended } = follow(tenant.watch("R"));
  await act(runs);
  expect((await ended).at(-1).kind).toBe(last);
});

test("ends quietly at its signal or when the database closes, and says so when the run is erased", async () => {
  const { runs, other, tenant } = await waitingRun();
  const controller = new AbortController();
  const watchers = [runs.watch("R", { signal: controller.signal }), tenant.watch("R"), runs.watch("R")].map(follow);
  const erased = thrownBy(() => watchers[2].ended);
  await until(() => watchers.every(({ seen }) => seen.length > 0));

  controller.abort();
  expect(await watchers[0].ended).toHaveLength(1);
  await other.close();
  expect(await watchers[1].ended).toHaveLength(1);
  await runs.erase("R");
  expect(await erased).toMatchObject({ code: "not_found", message: expect.stringContaining("erased") });
});

test("refuses another tenant's run, and an `after` that is no seq", async () => {
  const { other, tenant } = await waitingRun();
  await expect(follow(other.tenant("rival").watch("R")).ended).rejects.toMatchObject({ code: "not_found" });
  for (const after of [-1, 1.5, "2"])
    await expect(follow(tenant.watch("R", { after })).ended).rejects.toMatchObject({ code: "invalid_input" });
});
