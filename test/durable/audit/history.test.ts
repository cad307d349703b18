import { join } from "node:path";
import { expect, test } from "vitest";
import { z } from "zod";
import { appendPath, unpackPaths } from "../../../src/durable/audit/packed-paths.js";
import { defineState, output, workflow } from "../../../src/index.js";
import { directly } from "../../support/database-file.js";
import { tempDir } from "../../support/files.js";
import { runsOf } from "../../support/runs.js";

const state = defineState({ done: output(z.boolean()) });
const flow = [
  state.step("say", { reads: [], writes: [], run: () => {} }),
  state.human("ask", { reads: [], writes: ["done"], question: "Done?" }),
];
const talk = state.repeat("talk", { flow, reads: ["done"], until: ({ done }) => done, max: 99 });
const chat = workflow({ name: "chat", state, input: [], result: [], flow: [talk] });

test("an answer reads no earlier entry, and stores no more in a late round than in an early one", async () => {
  const file = join(tempDir(), "runs.db");
  const runs = await runsOf(chat, undefined, file);
  let run = await runs.start({});
  const sizes = [];
  for (let round = 0; round < 30; round += 1) {
    run = await runs.answer(run.id, run.waiting[0].id, { done: false });
    directly(file, (db) => {
      db.exec("DROP TRIGGER IF EXISTS baton_audit_no_update; UPDATE baton_audit SET body = 'damaged'");
      sizes.push(db.prepare("SELECT length(state) AS size FROM baton_runs").get().size);
    });
  }
  const paths = Array.from({ length: 31 }, (_, round) => [`talk[${round}]/say`, `talk[${round}]/ask`]).flat();
  expect(run.progress).toMatchObject({ completed: paths.slice(0, -1), remaining: ["talk[30]/ask"] });
  expect(sizes.at(-1)).toBeLessThan(sizes[2] + 20);
});

test("progress keeps its order, however rounds and items differ and interleave", () => {
  let seed = 1;
  const below = (limit) => {
    seed = (seed * 48271) % 2147483647;
    return seed % limit;
  };
  const paths = Array.from({ length: 3000 }, (_, at) => {
    const inner = below(4) === 0 ? `in[${below(2)}]/` : "";
    return below(30) === 0 ? "top" : `loop[${(at >> 1) + (below(9) === 0 ? 1 : 0)}]/${inner}${"ab"[at % 2]}`;
  });
  const packed = [];
  for (const path of paths) appendPath(packed, path);
  expect(unpackPaths(packed)).toEqual(paths);
});
