// Runs each workload on each engine in turn, several times over, and prints Markdown tables.
import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { median, printTable, ratios, rounded, spread, target } from "./report.js";
import type { Sample } from "./sample.js";
import { LONGEST_PATH_MS, upTo, type Workload } from "./workloads.js";

const ENGINES = {
  baton: "Baton",
  encrypted: "Baton, with `keys`",
  compiled: "Baton, `workflow.compile()`",
  durableGraph: "Baton, `runs.compile()`",
  stock: "LangGraph",
  fsync: "LangGraph, `synchronous = FULL`",
  delta: "LangGraph, `DeltaChannel`",
  limited: "LangGraph, `maxConcurrency: 64`",
  mastra: "Mastra",
  dbos: "DBOS",
};
type Name = keyof typeof ENGINES;
type Samples = Record<Name, Sample[]>;

const PATIENCE_MS = 240_000;

const of = (samples: Sample[], key: keyof Sample): number[] => samples.map((sample) => sample[key]);
const over = (some: Sample[], others: Sample[], key: keyof Sample): number[] => ratios(of(some, key), of(others, key));

function sampleOf(engine: Name, workload: Workload): Sample | undefined {
  const args = [
    ...process.execArgv,
    fileURLToPath(new URL("sample.ts", import.meta.url)),
    engine,
    JSON.stringify(workload),
  ];
  try {
    return JSON.parse(execFileSync(process.execPath, args, { encoding: "utf8", timeout: PATIENCE_MS, stdio: "pipe" }));
  } catch (error) {
    if (engine === "baton") throw error;
    const { code, stderr } = error as { code?: string; stderr?: string };
    console.error(
      `${ENGINES[engine]}: ${code === "ETIMEDOUT" ? `stopped after ${PATIENCE_MS / 1000} s` : stderr?.slice(0, 600)}`,
    );
    return undefined;
  }
}

function compare(title: string, workload: Workload, engines: Name[], rounds: number): Samples {
  const samples = Object.fromEntries(engines.map((engine) => [engine, [] as Sample[]])) as Samples;
  for (const round of upTo(rounds)) {
    // An engine that did not finish is not tried again.
    for (const engine of engines.filter((name) => samples[name].length === round)) {
      const sample = sampleOf(engine, workload);
      if (sample) samples[engine].push(sample);
    }
  }
  const rows = engines.map((engine) => {
    const own = samples[engine];
    if (own.length === 0) return [ENGINES[engine], "did not finish", "", "", "", ""];
    const time = [spread(of(own, "ms")), engine === "baton" ? "1" : spread(over(own, samples.baton, "ms"))];
    const megabytes = (["bytes", "peakBytes"] as const).map((key) => rounded(median(of(own, key)) / 1e6));
    return [ENGINES[engine], ...time, rounded(median(of(own, "cpuMs"))), ...megabytes];
  });
  printTable(title, ["Engine", "Time, ms", "× Baton's", "CPU, ms", "Disk, MB", "Peak memory, MB"], rows);
  return samples;
}

function facts(steps: number, rounds: number, fewerBytes: number, lessCpu: number): void {
  const { baton, stock } = compare(
    `${steps} steps that each add a 10 KB fact`,
    { kind: "facts", steps },
    ["baton", "stock", "delta", "mastra"],
    rounds,
  );
  target(`${steps} facts: LangGraph's bytes over Baton's`, over(stock, baton, "bytes"), "at least", fewerBytes);
  target(`${steps} facts: LangGraph's CPU over Baton's`, over(stock, baton, "cpuMs"), "at least", lessCpu);
}

export const COMPARISONS: Record<string, () => void> = {
  trivial() {
    const { baton, stock } = compare(
      "100 trivial steps in a row",
      { kind: "trivial", steps: 100 },
      ["baton", "stock", "fsync", "mastra"],
      11,
    );
    target("100 trivial steps: Baton's time over LangGraph's", over(baton, stock, "ms"), "at most", 1);
  },
  facts100: () => facts(100, 5, 22, 3),
  facts500: () => facts(500, 3, 75, 6),
  items() {
    const engines: Name[] = ["baton", "stock", "limited", "mastra"];
    const [few, many] = [500, 5000].map((items) => compare(`${items} items`, { kind: "items", items }, engines, 5)) as [
      Samples,
      Samples,
    ];
    target("`forEach`: time for 5,000 items over 500", over(many.baton, few.baton, "ms"), "at most", 12);
    target("`forEach`: peak memory for 5,000 items over 500", over(many.baton, few.baton, "peakBytes"), "at most", 12);
    target("5,000 items: plain `Send`'s time over Baton's", over(many.stock, many.baton, "ms"), "at least", 1.2);
    target("500 items: Baton's time over Mastra's", over(few.baton, few.mastra, "ms"), "at most", 1.25);
    target("5,000 items: Baton's time over Mastra's", over(many.baton, many.mastra, "ms"), "at most", 1);
  },
  compiled() {
    const workloads: [string, Workload][] = [
      ["100 trivial steps", { kind: "trivial", steps: 100 }],
      ["100 facts of 10 KB", { kind: "facts", steps: 100 }],
      ["500 items", { kind: "items", items: 500 }],
    ];
    for (const [title, workload] of workloads) {
      const all = compare(`${title}, as a graph`, workload, ["baton", "durableGraph", "compiled", "stock"], 5);
      target(`${title}: \`compile()\`'s time over LangGraph's`, over(all.compiled, all.stock, "ms"), "at most", 1.25);
      target(
        `${title}: \`runs.compile()\`'s over \`start\`'s`,
        over(all.durableGraph, all.baton, "ms"),
        "at most",
        1.15,
      );
    }
  },
  uneven() {
    const { baton } = compare("Parallel branches of uneven steps", { kind: "uneven" }, ["baton", "stock", "mastra"], 3);
    target(
      "Uneven branches: Baton's time over the longest path",
      of(baton, "ms").map((ms) => ms / LONGEST_PATH_MS),
      "at most",
      1.1,
    );
  },
  encryption() {
    for (const [title, kind] of [
      ["100 trivial steps", "trivial"],
      ["100 facts", "facts"],
    ] as const) {
      const { baton, encrypted } = compare(`${title}, encrypted`, { kind, steps: 100 }, ["baton", "encrypted"], 11);
      target(`${title}: time with \`keys\` over without`, over(encrypted, baton, "ms"), "at most", 1.15);
    }
  },
  dbos() {
    const trivial = { kind: "trivial", postgres: true } as const;
    const load = { ...trivial, steps: 5, runs: 200, atOnce: 20 };
    const many = compare("200 runs of five trivial steps, 20 at once, on Postgres", load, ["baton", "dbos"], 11);
    target("200 runs: Baton's time over DBOS's", over(many.baton, many.dbos, "ms"), "at most", 1);
    target("200 runs: Baton's CPU over DBOS's", over(many.baton, many.dbos, "cpuMs"), "at most", 1.3);
    const one = compare("One run of 100 trivial steps, on Postgres", { ...trivial, steps: 100 }, ["baton", "dbos"], 11);
    target("One run of 100 steps: Baton's time over DBOS's", over(one.baton, one.dbos, "ms"), "at most", 1);
  },
};
