import { execFile } from "node:child_process";
import { pathToFileURL } from "node:url";
import { inspect, promisify } from "node:util";
import { expect, test } from "vitest";
import { freePort } from "../../../scripts/postgres-server.mjs";
import { openDatabase } from "../../../src/index.js";
import { bundleProgram } from "../../support/bundles.js";
import { newAddress, postgresUrl } from "../../support/databases.js";
import { thrownBy } from "../../support/runs.js";

const moduleOf = (code) => `data:text/javascript,${encodeURIComponent(code)}`;

/** What opening the address says in a process that has this Node version and lacks these packages. */
async function opening(address, { node = process.versions.node, missing }) {
  const hooks = `export const resolve = (name, context, next) =>
    next(${JSON.stringify(missing)}.includes(name) ? "a-package-that-is-absent" : name, context);`;
  const script = `
    (await import("node:module")).register(${JSON.stringify(moduleOf(hooks))});
    const { openDatabase } = await import("${pathToFileURL(bundleProgram("src/index.ts"))}");
    Object.defineProperty(process.versions, "node", { value: "${node}" });
    console.log(await openDatabase(process.argv[1]).then(() => "opened", (error) => error.message));`;
  const args = ["--input-type=module", "-e", script, address];
  return (await promisify(execFile)(process.execPath, args)).stdout;
}

test("each database opens without the other's packages, and does not keep its process alive", async () => {
  const missing = postgresUrl ? ["better-sqlite3"] : ["pg", "pg-boss"];
  expect(await opening(await newAddress(), { missing })).toBe("opened\n");
});

test.each([
  [{ node: "22.11.0", missing: [] }, /Node 22.12 or later.*this is Node 22.11.0.*npm install pg@8 pg-boss@12/],
  [{ node: "24.0.0", missing: ["pg"] }, /"pg", which is not installed.*npm install pg@8 pg-boss@12/],
  [{ node: "22.12.0", missing: ["pg-boss"] }, /"pg-boss", which is not installed/],
])("a Postgres address says what to install, given %j", async (machine, message) => {
  expect(await opening(`postgres://127.0.0.1:${await freePort()}/runs`, machine)).toMatch(message);
});

test.each([
  "mysql://ada:hunter2@db/runs",
  "postgres:/ada:hunter2@db/runs",
  '"postgres://ada:hunter2@db/runs"',
  "jdbc:postgresql://db/runs?password=hunter2",
  "host=db user=ada password=hunter2",
])("%s is not taken for a file's path, and its password is not shown", async (address) => {
  const error = await thrownBy(() => openDatabase(address));
  expect(error.code).toBe("invalid_input");
  expect(inspect(error)).not.toContain("hunter2");
});
