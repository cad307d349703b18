import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { onTestFinished } from "vitest";

export const root = fileURLToPath(new URL("../..", import.meta.url));

/** A folder that is removed when the current test ends. A concurrent test passes its own `onTestFinished`. */
export function tempDir(atEnd = onTestFinished) {
  const dir = mkdtempSync(join(tmpdir(), "baton-"));
  atEnd(() => rmSync(dir, { recursive: true, force: true }));
  return dir;
}

/** A folder of outside data, which the repository does not hold. When it is absent, says so and gives undefined. */
export function outsideData(name) {
  const dir = join(process.env.BATON_TEST_DATA ?? join(root, "..", "shared", "data"), name);
  if (existsSync(dir)) return dir;
  console.warn(`Skipping the tests that need the "${name}" data: set BATON_TEST_DATA to the folder that holds it.`);
  return undefined;
}
