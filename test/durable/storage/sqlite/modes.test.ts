import { chmodSync, readdirSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { defineState, workflow } from "../../../../src/index.js";
import { until } from "../../../support/databases.js";
import { tempDir } from "../../../support/files.js";
import { open } from "../../../support/runs.js";

const modeOf = (...path) => (statSync(join(...path)).mode & 0o777).toString(8);

/** The modes of the database, its two side files and a heartbeat, once all of them are `mode`. */
async function expectModesDuringRun(folder, mode) {
  const modes = () => readdirSync(folder).map((name) => modeOf(folder, name));
  const state = defineState({});
  const run = async () => void (await until(() => String(modes()) === String(Array(4).fill(mode)), 20_000));
  const flow = workflow({ name: "slow", state, input: [], result: [], flow: [state.step("look", { run })] });
  const runs = (await open(join(folder, "runs.db"))).tenant("acme").runs(flow);
  expect((await runs.start({})).status, String(modes())).toBe("completed");
}

describe.skipIf(process.platform === "win32")("a database", () => {
  test("is made for its owner alone, with its log, its heartbeats and the folders that it needs", async () => {
    const dir = tempDir();
    chmodSync(dir, 0o755);
    await expectModesDuringRun(join(dir, ".baton", "deep"), "600");
    expect([modeOf(dir), modeOf(dir, ".baton"), modeOf(dir, ".baton", "deep")]).toEqual(["755", "700", "700"]);
  });

  test("is made so through a link, too", async () => {
    const dir = tempDir();
    symlinkSync(join(dir, "real.db"), join(dir, "link.db"));
    await open(join(dir, "link.db"));
    expect(modeOf(dir, "real.db")).toBe("600");
  });

  test("keeps a mode that it was given, and passes it on", async () => {
    const dir = tempDir();
    await (await open(join(dir, "runs.db"))).close();
    chmodSync(join(dir, "runs.db"), 0o660);
    await expectModesDuringRun(dir, "660");
  });
});
