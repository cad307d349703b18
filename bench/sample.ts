// One measurement, in a process of its own: `<engine> <workload as JSON>`. Prints a Sample as JSON.
import { readdirSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { askPostgres, withFile, withPostgres } from "./databases.js";
import { type Engine, upTo, type Workload } from "./workloads.js";

export interface Sample {
  ms: number;
  cpuMs: number;
  bytes: number;
  peakBytes: number;
}

const WARM_UPS = 5;

async function load(name: string): Promise<Engine> {
  if (name === "encrypted" || name === "compiled" || name === "durableGraph")
    return (await import("./engines/baton.js"))[name];
  if (["baton", "mastra", "dbos"].includes(name)) return (await import(`./engines/${name}.js`)).engine;
  return (await import("./engines/langgraph.js"))[name as "stock"];
}

/** The same code paths at a small size, so that the measured run is not the compiler's warm-up. */
function smallVersionOf(workload: Workload): Workload {
  const runs = WARM_UPS * (workload.atOnce ?? 1);
  if (workload.kind === "items") return { ...workload, items: 100, runs };
  if (workload.kind === "uneven") return { kind: "trivial", steps: 100, runs };
  return { ...workload, ...(workload.kind === "facts" && { steps: 20 }), runs };
}

async function measureBytes({ postgres }: Workload, address: string): Promise<number> {
  if (postgres) return Number(await askPostgres(address, "SELECT pg_database_size(current_database())"));
  return readdirSync(dirname(address)).reduce((sum, file) => sum + statSync(join(dirname(address), file)).size, 0);
}

function measure(engine: Engine, workload: Workload): Promise<Sample> {
  return (workload.postgres ? withPostgres : withFile)(async (address) => {
    const { run, close } = await engine(workload, address);
    let left = workload.runs ?? 1;
    const lane = async (): Promise<void> => {
      while (left-- > 0) await run();
    };
    const [cpu, began] = [process.cpuUsage(), performance.now()];
    await Promise.all(upTo(workload.atOnce ?? 1).map(lane));
    const [ms, { user, system }] = [performance.now() - began, process.cpuUsage(cpu)];
    await close();
    const bytes = await measureBytes(workload, address);
    return { ms, cpuMs: (user + system) / 1000, bytes, peakBytes: process.resourceUsage().maxRSS * 1024 };
  });
}

const [name = "", json = ""] = process.argv.slice(2);
const [engine, workload] = [await load(name), JSON.parse(json) as Workload];
await measure(engine, smallVersionOf(workload));
console.log(JSON.stringify(await measure(engine, workload)));
process.exit(0);
