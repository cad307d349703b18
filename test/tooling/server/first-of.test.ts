import { expect, onTestFinished, test } from "vitest";
import { renderReport } from "../../../src/tooling/insight/report/report.js";
import { runsOf } from "../../support/runs.js";
import { INPUT, sketch } from "../../support/sketch.js";
import { serve } from "./workflows.js";

const ticket = sketch(({ state, step }) => {
  const replied = state.human("replied", { reads: [], writes: [], question: "Well?", role: "credit" });
  const cases = { reply: [replied, step("thank")], cancel: state.event("cancelled", { writes: [] }) };
  return [state.firstOf("heard", { cases })];
});

test("tells a reviewer whose question was withdrawn what came first", async () => {
  const { api } = await serve([ticket], onTestFinished);
  const { waiting } = await api("olga", "/runs", { workflow: "sketch", input: INPUT, id: "T-1" });
  await api("olga", "/runs/T-1/events/cancelled", { value: {} });
  const answer = (question) => api("kim", "/runs/T-1/answer", { question, value: {} });
  expect(await answer(waiting[0].id)).toEqual({
    http: 409,
    code: "not_waiting",
    message: 'This question was withdrawn: "cancelled" came first, so "heard" took the case "cancel".',
  });
  // Only who was shown the question knows its id.
  expect(await answer("replied")).toEqual(await answer("unknown"));
});

test("draws a run as waiting in every case, and then the cases that it did not take", async () => {
  const runs = await runsOf(ticket);
  const draw = async (run) => {
    const page = renderReport({ run, entries: await runs.audit(run.id), verdict: await runs.verify(run.id) });
    return Array.from(String(await page).matchAll(/<title>(\w+: [\w ]+)<\/title><rect/g), ([, card]) => card);
  };
  const run = await runs.start(INPUT);
  expect(await draw(run)).toEqual(["heard: waiting", "replied: waiting", "thank: not reached", "cancelled: waiting"]);
  expect(await draw(await runs.send(run.id, "cancelled", {}))).toEqual([
    "heard: completed",
    "replied: not taken",
    "thank: not taken",
    "cancelled: completed",
  ]);
});
