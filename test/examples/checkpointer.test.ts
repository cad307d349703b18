import { spawnSync } from "node:child_process";
import { expect, test } from "vitest";
import { bundleProgram } from "../support/bundles.js";
import { tempDir } from "../support/files.js";

test("a graph that is killed goes on from the stock checkpointer's file, with the same key", () => {
  const [program, cwd] = [bundleProgram("examples/checkpointer/main.ts"), tempDir()];
  const start = () => spawnSync(process.execPath, [program], { cwd, encoding: "utf8" });
  const killed = start();
  const [charged, packing] = killed.stdout.split("\n");
  expect([killed.signal, charged]).toEqual(["SIGKILL", "Charged 40."]);
  expect(start()).toMatchObject({ status: 0, stdout: `${packing}\nShipped.\n` });
});
