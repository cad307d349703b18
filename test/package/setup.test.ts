import { spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { root, tempDir } from "../support/files.js";

/** Sets up a fresh clone on this version of Node, with only these programs, each of which exits with its number. */
function setUp(node, programs) {
  const cwd = tempDir();
  writeFileSync(join(cwd, "package-lock.json"), '{ "packages": { "node_modules/zod": { "version": "4.0.0" } } }');
  for (const [name, status] of Object.entries(programs))
    writeFileSync(join(cwd, name), `#!/bin/sh\necho ${name} ran\nexit ${status}\n`, { mode: 0o755 });
  const version = `--import=data:text/javascript,Object.defineProperty(process.versions,"node",{value:"${node}"})`;
  const options = { cwd, env: { PATH: cwd }, encoding: "utf8" };
  return spawnSync(process.execPath, [version, join(root, "scripts/setup.mjs")], options);
}

test.for(["18.20.4", "20.11.0"])("refuses Node %s before it installs anything", (node) => {
  const { status, stderr } = setUp(node, { npm: 0 });
  expect(status).toBe(1);
  expect(stderr).toContain(`Node ${node} is too old`);
  expect(stderr).not.toContain("npm ran");
});

test("on Node 20, names the missing build tools before the install and after it fails", () => {
  const { status, stderr } = setUp("20.19.0", { npm: 1, python3: 0 });
  expect(status).toBe(1);
  expect(stderr).toMatch(/lacks a C\+\+ compiler and make\..*npm ran.*lacks a C\+\+ compiler and make\.\nUse Node 22/s);
});

test("on Node 22, speaks of build tools only if the install fails", () => {
  expect(setUp("22.12.0", { npm: 0 })).toMatchObject({ status: 0, stderr: "Installing dependencies.\nnpm ran\n" });
  expect(setUp("22.12.0", { npm: 1, "g++": 0, make: 0 }).stderr).toMatch(/npm ran.*lacks Python 3\./s);
});
