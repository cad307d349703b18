import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { defineState, fact, parallel, workflow } from "../../../src/index.js";
import { serve } from "./workflows.js";

test("a reviewer's answer is taken while another branch has failed", async () => {
  const state = defineState({ ok: fact(z.boolean()) });
  const ask = state.human("ask", { reads: [], writes: ["ok"], question: "Go on?", role: "credit" });
  const down = state.step("down", { reads: [], writes: [], run: () => Promise.reject(new Error("It is down.")) });
  const flow = workflow({ name: "pair", state, input: [], result: ["ok"], flow: [parallel(ask, down)] });
  const { acme, api } = await serve([flow], onTestFinished);
  const { id, waiting } = await acme.runs(flow).start({});
  const answer = { question: waiting[0].id, value: { ok: true } };
  expect(await api("kim", `/runs/${id}/answer`, answer)).toMatchObject({ http: 200 });
  expect(await acme.get(id)).toMatchObject({ status: "failed", waiting: [], progress: { completed: ["ask"] } });
});
