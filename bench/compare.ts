// Runs each workload on each engine in turn, several times over, and prints Markdown tables.
import { execFileSync } from "node:child_process";
import { cpus } from "node:os";
import { fileURLToPath } from "node:url";
import { measureListing } from "./listing.js";
import type { Sample } from "./sample.js";
import { LONGEST_PATH_MS, median, upTo, type Workload } from "./workloads.js";

const ENGINES = {
  baton: "Baton",
  encrypted: "Baton, with `keys`",
  stock: "LangGraph",
  fsync: "LangGraph, `synchronous = FULL`",
  delta: "LangGraph, `DeltaChannel`",
  limited: "LangGraph, `maxConcurrency: 64`",
  mastra: "Mastra",
};
type Name = keyof typeof ENGINES;
type Samples = Record<Name, Sample[]>;

const PATIENCE_MS = 240_000;

const rounded = (value: number): string => Number(value.toPrecision(3)).toLocaleString("en-US");
const spread = (values: number[]): string =>
  `${rounded(median(values))} (${rounded(Math.min(...values))}–${rounded(Math.max(...values))})`;
const of = (samples: Sample[], key: keyof Sample): number[] => samples.map((sample) => sample[key]);

/** Each round's figure over the same round's, so that a slow spell touches both. */
function ratios(over: Sample[], under: Sample[], key: keyof Sample): number[] {
  return over.map((sample, round) => sample[key] / (under[round]?.[key] ?? Number.NaN));
}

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
  console.log(
    `\n### ${title}\n\n| Engine | Time, ms | × Baton's | CPU, ms | Disk, MB | Peak memory, MB |\n|---|---|---|---|---|---|`,
  );
  for (const engine of engines) {
    const own = samples[engine];
    const [cpu, disk, peak] = [
      median(of(own, "cpuMs")),
      median(of(own, "bytes")) / 1e6,
      median(of(own, "peakBytes")) / 1e6,
    ].map(rounded);
    const time = [spread(of(own, "ms")), engine === "baton" ? "1" : spread(ratios(own, samples.baton, "ms"))];
    console.log(
      `| ${ENGINES[engine]} | ${own.length > 0 ? [...time, cpu, disk, peak].join(" | ") : "did not finish | | | |"} |`,
    );
  }
  return samples;
}

const verdicts: string[] = [];

function target(what: string, values: number[], bound: "at most" | "at least", limit: number): void {
  const met = bound === "at most" ? median(values) <= limit : median(values) >= limit;
  verdicts.push(`| ${what} | ${bound} ${limit}× | ${spread(values)} | ${met ? "met" : "**missed**"} |`);
}

function facts(steps: number, rounds: number, fewerBytes: number, lessCpu: number): void {
  const { baton, stock } = compare(
    `${steps} steps that each add a 10 KB fact`,
    { kind: "facts", steps },
    ["baton", "stock", "delta", "mastra"],
    rounds,
  );
  target(`${steps} facts: LangGraph's bytes over Baton's`, ratios(stock, baton, "bytes"), "at least", fewerBytes);
  target(`${steps} facts: LangGraph's CPU over Baton's`, ratios(stock, baton, "cpuMs"), "at least", lessCpu);
}

const SECTIONS: Record<string, () => unknown> = {
  trivial() {
    const { baton, stock } = compare(
      "100 trivial steps in a row",
      { kind: "trivial", steps: 100 },
      ["baton", "stock", "fsync", "mastra"],
      11,
    );
    target("100 trivial steps: Baton's time over LangGraph's", ratios(baton, stock, "ms"), "at most", 1.25);
  },
  facts100: () => facts(100, 5, 22, 3),
  facts500: () => facts(500, 3, 75, 6),
  items() {
    const engines: Name[] = ["baton", "stock", "limited", "mastra"];
    const [few, many] = [500, 5000].map((items) => compare(`${items} items`, { kind: "items", items }, engines, 3)) as [
      Samples,
      Samples,
    ];
    target("`forEach`: time for 5,000 items over 500", ratios(many.baton, few.baton, "ms"), "at most", 12);
    target(
      "`forEach`: peak memory for 5,000 items over 500",
      ratios(many.baton, few.baton, "peakBytes"),
      "at most",
      12,
    );
    target("5,000 items: plain `Send`'s time over Baton's", ratios(many.stock, many.baton, "ms"), "at least", 1.2);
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
      target(`${title}: time with \`keys\` over without`, ratios(encrypted, baton, "ms"), "at most", 1.15);
    }
  },
  async listing() {
    const [few, many] = await measureListing();
    console.log("\n### Among many runs\n\n| Call | Among 1,000, ms | Among 100,000, ms |\n|---|---|---|");
    for (const [call, small] of few ?? []) {
      const large = many?.get(call) ?? [];
      console.log(`| ${call} | ${spread(small)} | ${spread(large)} |`);
      target(
        `${call}: time among 100,000 runs over 1,000`,
        large.map((ms, round) => ms / (small[round] as number)),
        "at most",
        2,
      );
    }
  },
};

const wanted = process.argv.slice(2);
const unknown = wanted.find((name) => !(name in SECTIONS));
if (unknown)
  throw new Error(`There is no benchmark "${unknown}". Choose from ${Object.keys(SECTIONS).join(", ")} and postgres.`);
console.log(
  `${cpus().length} cores (${cpus()[0]?.model}), Node ${process.version}. Figures are medians, with the least and the greatest.`,
);
for (const [name, run] of Object.entries(SECTIONS)) if (wanted.length === 0 || wanted.includes(name)) await run();
console.log(`\n### Targets\n\n| Ratio | Target | Measured | |\n|---|---|---|---|\n${verdicts.join("\n")}`);
