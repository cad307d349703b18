import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { bundleProgram } from "./bundles.js";
import { until } from "./databases.js";
import { root, tempDir } from "./files.js";

/** Processes that share a database, and what their steps did. They are killed when the current test ends. */
export function fleet(address, atEnd = onTestFinished) {
  const dir = tempDir(atEnd);
  const log = join(dir, "executions");
  const executions = () =>
    (existsSync(log) ? readFileSync(log, "utf8") : "")
      .split("\n")
      .slice(0, -1)
      .map((line) => JSON.parse(line));

  async function launch(options = {}, program = [bundleProgram("test/support/worker-main.ts")]) {
    const args = [...program, JSON.stringify({ address, dir, ...options })];
    const child = spawn(process.execPath, args, { cwd: root });
    const exited = once(child, "close").then(([code]) => code);
    const signal = (name) => child.kill(name) && undefined;
    const end = (name) => signal(name) || exited;
    atEnd(() => end("SIGKILL"));
    let output = "";
    for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (output += text));
    const says = (text) =>
      until(() => {
        if (output.includes(text)) return true;
        if (child.exitCode !== null && child.stdout.closed) throw new Error(`The process ended, saying: ${output}`);
      });
    await says("ready");
    return { pid: child.pid, exited, signal, end, says, output: () => output };
  }

  return {
    dir,
    launch,
    executions,
    begins: (step, pid) => until(() => executions().some((each) => each.step === step && each.pid === pid)),
    go: () => writeFileSync(join(dir, "go"), ""),
  };
}
