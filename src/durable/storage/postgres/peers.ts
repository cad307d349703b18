// pg and pg-boss are optional. This runs before any module that imports them is loaded.
import { BatonError } from "../../../core/errors.js";

const INSTALL = "npm install pg@8 pg-boss@12";

function lacking(need: string, fix: string): BatonError {
  return new BatonError("invalid_input", `A postgres:// address needs ${need}. ${fix}`);
}

async function load<T>(name: string, loading: Promise<T>): Promise<T> {
  try {
    return await loading;
  } catch (error) {
    if (!/MODULE_NOT_FOUND/.test(String((error as NodeJS.ErrnoException).code))) throw error;
    throw lacking(`the package "${name}", which is not installed`, `Run: ${INSTALL}`);
  }
}

export async function checkPeers(): Promise<void> {
  const { node } = process.versions;
  const [major = 0, minor = 0] = node.split(".").map(Number);
  if (major < 22 || (major === 22 && minor < 12)) {
    const fix = `Install a newer Node, then run: ${INSTALL}. A SQLite file works on this one.`;
    throw lacking(`Node 22.12 or later, for pg-boss, and this is Node ${node}`, fix);
  }
  await load("pg", import("pg"));
  const { PgBoss } = await load("pg-boss", import("pg-boss"));
  if (!PgBoss?.prototype.touch)
    throw lacking("pg-boss 12.40 or later, and an older one is installed", `Run: ${INSTALL}`);
}
