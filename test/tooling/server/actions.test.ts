import { expect, onTestFinished, test } from "vitest";
import { CLAIM, claim, serve } from "./workflows.js";

async function withClaim() {
  const server = await serve([claim], onTestFinished);
  const runs = server.acme.runs(claim);
  const { waiting } = await runs.start(CLAIM, { id: "C-1" });
  return { ...server, runs, credit: waiting.find(({ step }) => step === "credit").id };
}

test("a brief send or answer is stored, and gives only the run's id and status", async () => {
  const { runs, api, credit } = await withClaim();
  const brief = { id: "C-1", status: "waiting" };
  expect(await runs.send("C-1", "shipped", { tracking: "Z1" }, { brief: true })).toEqual(brief);
  const sent = await api("olga", "/runs/C-1/events/shipped", { value: { tracking: "Z2" }, brief: true });
  const answered = await api("olga", "/runs/C-1/answer", { question: credit, value: { approved: true }, brief: true });
  expect([sent, answered]).toEqual([brief, brief].map((each) => ({ ...each, http: 200 })));
  const kinds = (await runs.audit("C-1")).map(({ kind }) => kind);
  expect(kinds.filter((kind) => kind === "event" || kind === "answer")).toEqual(["event", "event", "answer"]);
});

test("a reviewer sets no budget, and learns nothing of the run by asking for it in brief", async () => {
  const { api, credit } = await withClaim();
  const answer = (more) => api("kim", "/runs/C-1/answer", { question: credit, value: { approved: true }, ...more });
  expect(await answer({ budget: { tokens: 9 } })).toMatchObject({ http: 400 });
  expect(await answer({ brief: true })).toEqual({ http: 200, ok: true });
});

test("an option of the wrong form is a bad request, and one out of bounds is bad input", async () => {
  const { api } = await withClaim();
  expect(await api("olga", "/runs/C-1/rerun", { id: 7 })).toMatchObject({ http: 400 });
  expect(await api("olga", "/runs/C-1/resume", { budget: { tokens: 0 } })).toMatchObject({ http: 422 });
});
