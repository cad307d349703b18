// `npm run check:package` installs the real tarball. This covers what a fork does to the build.
import { execFile } from "node:child_process";
import { cpSync, existsSync, mkdirSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { tempDir } from "../support/files.js";
import { fork, start } from "../tooling/cli/project.js";

const greeting = (from) => `
import { z } from "zod";
import { defineState, fact, workflow } from "${from}";
const state = defineState({ at: fact(z.date()) });
const stamp = state.step("stamp", { reads: [], writes: ["at"], run: (): { at: Date } => ({ at: new Date(0) }) });
export const graph = workflow({ name: "hello", state, input: [], result: ["at"], flow: [stamp] }).compile();
`;

const prepare = (cwd, command) =>
  promisify(execFile)(process.execPath, ["scripts/build.mjs"], {
    cwd,
    env: { ...process.env, npm_lifecycle_event: "prepare", npm_command: command },
  });

test("a fork with half-written and deleted workflows builds, and the build runs", { timeout: 400_000 }, async () => {
  const { dir, write } = fork();
  const graphs = Object.fromEntries(
    ["hello", "older", "half", "deleted"].map((id) => [id, `./graphs/${id}/graph.ts:graph`]),
  );
  write("langgraph.json", { graphs });
  write("graphs/hello/graph.ts", greeting("langgraph-baton"));
  write("graphs/older/graph.ts", greeting("../../src/index.js"));
  write("graphs/half/graph.ts", "export const graph = workflow({ name: ");
  await prepare(dir, "exec");
  expect(existsSync(join(dir, "dist")), "npx must not build on every call").toBe(false);
  await prepare(dir, "ci");

  const app = tempDir();
  const installed = join(app, "node_modules", "langgraph-baton");
  mkdirSync(installed, { recursive: true });
  for (const name of ["bin", "dist", "package.json"])
    cpSync(join(dir, name), join(installed, name), { recursive: true });
  symlinkSync(join(dir, "node_modules"), join(installed, "node_modules"));
  const command = join(installed, "bin", "baton.js");
  for (const id of ["hello", "older"]) {
    const bundled = await start(app, ["run", id, "--json"], { command }).ended;
    expect(bundled.json().result).toEqual({ at: "1970-01-01T00:00:00.000Z" });
  }

  // The checkout's own command takes no notice of its build.
  rmSync(join(dir, "dist/src/tooling/cli"), { recursive: true });
  expect((await start(dir, ["list"], { command: join(dir, "bin", "baton.js") }).ended).status).toBe(0);
});
