import { fork, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { onTestFinished } from "vitest";
import { bundleProgram } from "./bundles.js";

/** Starts real processes that serve `entry`. */
export function processes(entry = "test/durable/runs/fixtures/process.ts") {
  const program = bundleProgram(entry);

  /** `shell` is a script that ends by running `"$@"`. */
  async function start({ shell = "", file = program } = {}) {
    const stdio = ["ignore", "inherit", "inherit", "ipc"];
    const child = shell
      ? spawn("sh", ["-c", shell, "sh", process.execPath, file], { stdio, serialization: "advanced" })
      : fork(file, { stdio, serialization: "advanced", execArgv: [] });
    const exited = once(child, "exit");
    const [{ pid }] = await Promise.race([once(child, "message"), exited]);
    const pending = new Map();
    let [calls, ended] = [0, false];
    child.on("message", ({ call, ...outcome }) => pending.get(call)?.(outcome));
    exited.then(() => {
      ended = true;
    });
    const stop = async () => {
      child.kill("SIGKILL");
      await exited;
    };
    onTestFinished(stop);

    /** Gives `{ value }`, `{ error }`, or `{ died: true }`. */
    const attempt = (action, ...args) =>
      new Promise((resolve) => {
        calls += 1;
        pending.set(calls, resolve);
        exited.then(() => resolve({ died: true }));
        if (!ended) child.send({ call: calls, action, args }, () => {});
      });
    const call = async (action, ...args) => {
      const { value, error, died } = await attempt(action, ...args);
      if (error || died) throw Object.assign(new Error("The process died."), error);
      return value;
    };
    return { pid, child, attempt, call, stop };
  }
  return Object.assign(start, { program });
}

/** What the steps of all processes did, in order. */
export function effectsIn(database) {
  const text = readFileSync(`${database}.effects`, { encoding: "utf8", flag: "a+" });
  return text
    .split("\n")
    .flatMap((line) => (line.endsWith("}") ? [JSON.parse(line.slice(line.lastIndexOf("{")))] : []));
}
