// One measurement, in a process of its own: `<engine> <workload as JSON>`. Prints a Sample as JSON.
import { mkdtempSync, readdirSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Engine, Workload } from "./workloads.js";

export interface Sample {
  ms: number;
  cpuMs: number;
  bytes: number;
  peakBytes: number;
}

const WARM_UPS = 5;

async function load(name: string): Promise<Engine> {
  if (name === "encrypted") return (await import("./engines/baton.js")).encrypted;
  if (name === "baton" || name === "mastra") return (await import(`./engines/${name}.js`)).engine;
  return (await import("./engines/langgraph.js"))[name as "stock"];
}

/** The same code paths at a small size, so that the measured run is not the compiler's warm-up. */
function smallVersionOf(workload: Workload): Workload {
  if (workload.kind === "items") return { kind: "items", items: 100 };
  return workload.kind === "facts" ? { kind: "facts", steps: 20 } : { kind: "trivial", steps: 100 };
}

async function measure(engine: Engine, workload: Workload, times: number): Promise<Sample> {
  const dir = mkdtempSync(join(tmpdir(), "baton-bench-"));
  try {
    const { run, close } = await engine(workload, join(dir, "runs.db"));
    const [cpu, began] = [process.cpuUsage(), performance.now()];
    for (let left = times; left > 0; left -= 1) await run();
    const [ms, { user, system }] = [performance.now() - began, process.cpuUsage(cpu)];
    await close();
    const bytes = readdirSync(dir).reduce((sum, file) => sum + statSync(join(dir, file)).size, 0);
    return { ms, cpuMs: (user + system) / 1000, bytes, peakBytes: process.resourceUsage().maxRSS * 1024 };
  } finally {
    rmSync(dir, { recursive: true });
  }
}

const [name = "", json = ""] = process.argv.slice(2);
const [engine, workload] = [await load(name), JSON.parse(json) as Workload];
await measure(engine, smallVersionOf(workload), WARM_UPS);
console.log(JSON.stringify(await measure(engine, workload, 1)));
process.exit(0);
