// Projects in temporary folders, and the real command run in them.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { onTestFinished } from "vitest";
import { root, tempDir } from "../../support/files.js";

export const bin = join(root, "bin", "baton.js");
export const library = join(root, "src", "index.ts");

/** For `baton new`: names that are no identifiers as they stand, and one that makes long lines. */
export const AWKWARD_NAMES = ["order-review", "class", "2fa", "Long_".repeat(8)];

export function start(cwd, args, { env = {}, stdin = "", command = bin } = {}) {
  const child = spawn(process.execPath, [command, ...args], { cwd, env: { ...process.env, ...env } });
  onTestFinished(() => void child.kill("SIGKILL"));
  const seen = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) child[name].setEncoding("utf8").on("data", (text) => (seen[name] += text));
  child.stdin.on("error", () => {}).end(stdin);
  const ended = once(child, "close").then(([status]) => ({
    status,
    ...seen,
    json: () => JSON.parse(seen.stdout),
  }));
  async function says(words) {
    while (!seen.stderr.includes(words)) {
      const over = await Promise.race([once(child.stderr, "data").then(() => false), ended]);
      if (over && !seen.stderr.includes(words)) throw new Error(`It ended without saying "${words}":\n${seen.stderr}`);
    }
  }
  return { child, ended, says };
}

/** A folder with these files and no package.json, from which zod and LangGraph can be imported. */
export function project(files = {}, command = bin) {
  const dir = tempDir();
  symlinkSync(join(root, "node_modules"), join(dir, "node_modules"));
  function write(name, content) {
    mkdirSync(dirname(join(dir, name)), { recursive: true });
    const raw = typeof content === "string" || Buffer.isBuffer(content);
    writeFileSync(join(dir, name), raw ? content : `${JSON.stringify(content, null, 2)}\n`);
  }
  for (const [name, content] of Object.entries(files)) write(name, content);
  return { dir, write, db: join(dir, ".baton", "runs.db"), baton: (...args) => start(dir, args, { command }).ended };
}

/** A second checkout, whose bundled workflows have been deleted. */
export function fork() {
  const made = project({ "langgraph.json": { node_version: "20", graphs: {}, env: ".env" } });
  const kept = [
    "bin",
    "src",
    "scripts",
    "package.json",
    "biome.json",
    ".gitignore",
    "tsconfig.json",
    "tsconfig.build.json",
  ];
  for (const name of kept) cpSync(join(root, name), join(made.dir, name), { recursive: true });
  return made;
}
