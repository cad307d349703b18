import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

/** Vitest's global setup: one folder for the whole run, in which test files share what they build. */
export default function setup({ provide }) {
  const dir = realpathSync(mkdtempSync(join(tmpdir(), "baton-run-")));
  provide("scratch", dir);
  return () => rmSync(dir, { recursive: true, force: true });
}
