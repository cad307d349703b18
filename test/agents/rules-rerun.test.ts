import { AIMessage } from "@langchain/core/messages";
import { fakeModel } from "@langchain/core/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { defineState, fact, workflow } from "../../src/index.js";
import { entriesOf, open } from "../support/runs.js";

test("a rerun reuses what the rules wrote only while there is still no model", async () => {
  const state = defineState({ title: fact(z.string()) });
  const name = state.agent("name", {
    reads: [],
    writes: ["title"],
    instructions: "Name it.",
    offline: () => ({ title: "rules" }),
  });
  const flow = workflow({ name: "w", state, input: [], result: ["title"], flow: [name] });
  const tenant = (await open()).tenant("acme");
  const { id } = await tenant.runs(flow).start({});
  const again = await tenant.runs(flow).rerun(id);
  expect([again.offline, (await entriesOf(tenant, again))[0].reused]).toEqual([true, true]);
  const model = fakeModel().respond(new AIMessage('{"title":"model"}'));
  expect(await tenant.runs(flow, { model }).rerun(id)).toMatchObject({ offline: false, result: { title: "model" } });
});
