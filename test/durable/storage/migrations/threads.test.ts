import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { Command } from "@langchain/langgraph";
import { SqliteSaver } from "@langchain/langgraph-checkpoint-sqlite";
import { describe, expect, onTestFinished, test } from "vitest";
import { postgresUrl } from "../../../support/databases.js";
import { tempDir } from "../../../support/files.js";
import { calls } from "./fixtures/order.js";
import { AFTER, answerTo, tender } from "./fixtures/tender.js";

describe.skipIf(postgresUrl).each([1, 10])(
  "a thread that the release of format %i left on a stock SqliteSaver",
  (format) => {
    test.each([
      ["review", "after", ["High", "Low", "Write"]],
      ["human", "after", ["High", "Low", "Write"]],
      ["conflict", "before", ["Write"]],
    ])("goes on from its %s, and runs no finished step again", async (thread_id, note, steps) => {
      const file = join(tempDir(), "threads.db");
      copyFileSync(new URL(`fixtures/${format}-tenders.db`, import.meta.url), file);
      const checkpointer = SqliteSaver.fromConnString(file);
      onTestFinished(() => void checkpointer.db.close());
      const [graph, config] = [tender.compile({ checkpointer }), { configurable: { thread_id } }];
      calls.splice(0);
      let open = (await graph.getState(config)).tasks.flatMap(({ interrupts }) => interrupts);
      let state = {};
      for (; open; open = state.__interrupt__) {
        const answers = open.map(({ id, value }) => [id, answerTo(value, AFTER)]);
        state = await graph.invoke(new Command({ resume: Object.fromEntries(answers) }), config);
      }
      const [branchLine, roundLine, itemLine] = ["branch", "round", "item"].map((place) => `${place} ${note} 7 7`);
      expect(state).toMatchObject({ branchLine, roundLine, itemLines: [itemLine] });
      expect(calls.map(([name]) => name).sort()).toEqual(steps.flatMap((step) => [step, step, step]));
    });
  },
);
