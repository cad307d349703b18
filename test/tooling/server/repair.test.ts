import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { defineState, fact, output, workflow } from "../../../src/index.js";
import { serve } from "./workflows.js";

const state = defineState({
  customer: fact(z.string()),
  card: fact(z.string(), { sensitive: true }),
  memo: output(z.string()),
});
const note = state.step("note", { reads: ["card"], writes: ["memo"], run: ({ card }) => ({ memo: `card ${card}` }) });
const charge = state.step("charge", { reads: [], writes: [], run: () => Promise.reject(new Error("down")) });
const billing = workflow({
  name: "billing",
  state,
  input: ["customer", "card"],
  result: [],
  flow: [note, charge],
  labels: ["customer", "memo"],
});

async function failed(...customers) {
  const server = await serve([billing], onTestFinished);
  const start = (customer, id) => server.acme.runs(billing).start({ customer, card: "4111-2222" }, { id });
  for (const [at, customer] of customers.entries()) await start(customer, `R-${at}`);
  const page = async (...request) => (await server.send("olga", ...request)).text();
  return { ...server, start, page };
}

test("the API filters by labels, and acts on all that match, for operators alone", async () => {
  const { api } = await failed("a=1&b", "other");
  const { runs } = await api("olga", `/runs?${new URLSearchParams({ label: "customer=a=1&b", step: "charge" })}`);
  expect(runs.map(({ labels }) => labels)).toEqual([{ customer: "a=1&b", memo: "card [sensitive]" }]);
  expect((await api("olga", "/runs?label=customer")).code).toBe("invalid_input");
  expect((await api("kim", "/runs/cancel-all", {})).http).toBe(403);
  expect((await api("olga", "/runs/cancel-all", { label: "customer=other" })).http).toBe(400);
  expect(await api("olga", "/runs/cancel-all", { labels: { customer: "other" } })).toEqual({
    http: 200,
    done: 1,
    refused: [],
  });
  expect(await api("olga", "/runs/resume-all", {})).toEqual({
    http: 200,
    done: 1,
    refused: [{ id: "R-1", code: "not_waiting" }],
  });
});

test("the console masks labels, and pages in both directions", async () => {
  const { page } = await failed("a", "b", "c", "<b>");
  const follow = (text, from) =>
    page(`/runs${new RegExp(`href="([^"]*)">${text}<`).exec(from)[1].replaceAll("&amp;", "&")}`);
  const first = await page("/runs?limit=1");
  expect(first + (await page("/runs/R-3"))).not.toMatch(/4111|customer: <b>/);
  const second = await follow("Older", first);
  expect(await follow("Newer", await follow("Older", second))).toContain(">R-2<");
  expect(await follow("Newer", second)).toContain(">R-3<");
});

test("the console acts on no more runs than it showed", async () => {
  const { page, start, acme } = await failed("a", "a");
  const address = "/cancel-all?status=failed";
  const ask = async () =>
    new URLSearchParams(
      Array.from((await page(address)).matchAll(/name="(count|before)" value="(\d+)"/g), ([, ...pair]) => pair),
    );
  await acme.runs(billing).resume("R-0", { wait: false });
  const early = await ask();
  await acme.runs(billing).resume("R-0");
  expect(await page(address, early)).toContain("so nothing was changed");
  const agreed = await ask();
  await start("a", "late");
  expect(await page(address, agreed)).toContain("Cancelled 2 runs");
  expect((await acme.get("late")).status).toBe("failed");
});
