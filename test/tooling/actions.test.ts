// The command's side of the actions, in this process.
import { join } from "node:path";
import { expect, test } from "vitest";
import { z } from "zod";
import { defineState, fact, openDatabase, workflow } from "../../src/index.js";
import { effects } from "../../src/tooling/cli/commands/read.js";
import { spellAsFlags } from "../../src/tooling/cli/flags.js";
import { tempDir } from "../support/files.js";

const state = defineState({ cents: fact(z.number()) });
const shop = (run) =>
  workflow({
    name: "shop",
    state,
    input: ["cents"],
    result: [],
    flow: ["pay", "ship it"].map((name) => state.step(name, { reads: ["cents"], writes: [], run, undo: () => {} })),
  });

async function paid() {
  const address = join(tempDir(), "runs.db");
  const db = await openDatabase(address);
  const tenant = db.tenant("acme");
  const runs = tenant.runs(shop(({ cents }) => void cents));
  await runs.start({ cents: 5 }, { id: "A" });
  return { address, db, tenant, runs };
}

test("the command lists a run's effects as the library does", async () => {
  const { address, db, runs } = await paid();
  const { data, text } = await effects({ address, tenant: "acme" }, {}, "A");
  expect(data).toEqual(await runs.effects("A"));
  expect(text()).toMatch(/^STEP +TOOL +STATUS +HAS UNDO +KEY\npay +done +yes +\S+\nship it /);
  await db.close();
});

test("a refused rerun names flags that can be typed", async () => {
  const { db, tenant, runs } = await paid();
  const refusal = (rerun) => rerun.catch(({ message }) => spellAsFlags(message));
  const edited = await refusal(tenant.runs(shop(({ cents }) => void (cents + 1))).rerun("A"));
  expect(edited).toContain("rerun with --reuse pay --reuse 'ship it', or with --reuse-all for every step.");
  expect(edited).toContain("rerun with --from pay --from 'ship it'.");
  expect(await refusal(runs.rerun("A", { input: { cents: 6 } }))).toContain(
    "rerun with --from pay. To name several steps, repeat --from.",
  );
  await db.close();
});
