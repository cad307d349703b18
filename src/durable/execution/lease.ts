// Who is running a run, and whether they still are.
import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { readFileSync, readlinkSync } from "node:fs";
import { hostname } from "node:os";
import { threadId } from "node:worker_threads";
import { ignoreFailure } from "../storage/heartbeat.js";
import type { RunRow } from "../storage/runs/run-rows.js";

/** A heartbeat comes every second. An owner that has been silent this long is frozen or gone, and can be replaced. */
const LEASE_MS = 10_000;

interface Owner {
  host: string;
  pid: number;
  /** Process ids are reused; an id and a start time together are not. */
  started: string | undefined;
  thread: number;
  /** The id of the heartbeat that keeps it alive. */
  heartbeat: string;
  token: string;
}

type Process = Omit<Owner, "heartbeat" | "token">;

/** `"dead"` for a process that has ended, even if its parent has yet to collect it. Nothing if it cannot be told. */
function readStartTime(pid: number): string | undefined {
  try {
    process.kill(pid, 0);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ESRCH") return "dead";
  }
  const [state, ...rest] =
    ignoreFailure(() => {
      if (process.platform !== "linux") {
        return execFileSync("ps", ["-o", "stat=,lstart=", "-p", String(pid)], {
          encoding: "utf8",
          stdio: "pipe",
          env: { PATH: process.env.PATH, TZ: "UTC" },
        })
          .trim()
          .split(/\s+/);
      }
      const stat = readFileSync(`/proc/${pid}/stat`, "utf8");
      const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
      return [fields[0], fields[19]];
    }) ?? [];
  return state && (/^[ZX]/.test(state) ? "dead" : rest.join(" "));
}

let self: Process | undefined;

function thisProcess(): Process {
  // Containers can share a host name, but a process id means something only within one boot and one namespace.
  const readNamespace = (): unknown[] => [
    ignoreFailure(() => readFileSync("/proc/sys/kernel/random/boot_id", "utf8").trim()),
    ignoreFailure(() => readlinkSync("/proc/self/ns/pid")),
  ];
  self ??= {
    host: [hostname(), ...readNamespace()].join(" "),
    pid: process.pid,
    started: readStartTime(process.pid),
    thread: threadId,
  };
  return self;
}

// Shared with any other copy of this module in the process.
const HELD: unique symbol = Symbol.for("baton.owners");
const shared = globalThis as { [HELD]?: Set<string> };
shared[HELD] ??= new Set();
const held = shared[HELD];

/** Runs `work` as a new owner, who is alive exactly as long as it runs. */
export async function asOwner<T>(heartbeat: string, work: (owner: string) => Promise<T>): Promise<T> {
  const owner = JSON.stringify({ ...thisProcess(), heartbeat, token: randomUUID() } satisfies Owner);
  held.add(owner);
  try {
    return await work(owner);
  } finally {
    held.delete(owner);
  }
}

export function hasLiveOwner({ status, owner, silentMs }: Pick<RunRow, "status" | "owner" | "silentMs">): boolean {
  if (status !== "running" || owner === null) return false;
  const [other, me] = [JSON.parse(owner) as Owner, thisProcess()];
  if (other.host !== me.host) return silentMs < LEASE_MS;
  if (other.pid === me.pid && other.started === me.started && other.thread === me.thread) return held.has(owner);
  const started = readStartTime(other.pid);
  const gone =
    started === "dead" || (started !== undefined && other.started !== undefined && started !== other.started);
  return !gone && silentMs < LEASE_MS;
}
