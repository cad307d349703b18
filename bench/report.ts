// How the benchmarks print their figures, and judge them against their targets.

export function median(values: number[]): number {
  return values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)] ?? Number.NaN;
}

export function rounded(value: number): string {
  return Number(value.toPrecision(3)).toLocaleString("en-US");
}

/** The median, with the least and the greatest. */
export function spread(values: number[]): string {
  const middle = rounded(median(values));
  return values.length > 1 ? `${middle} (${rounded(Math.min(...values))}–${rounded(Math.max(...values))})` : middle;
}

/** Each round's figure over the same round's, so that a slow spell touches both. */
export function ratios(over: number[], under: number[]): number[] {
  return over.map((value, round) => value / (under[round] ?? Number.NaN));
}

export function printTable(title: string, head: string[], rows: unknown[][]): void {
  const line = (cells: unknown[]): string => `| ${cells.join(" | ")} |`;
  console.log([`\n### ${title}\n`, line(head), `|${"---|".repeat(head.length)}`, ...rows.map(line)].join("\n"));
}

const verdicts: string[][] = [];

/** It is met or missed by the median. */
export function target(what: string, values: number[], bound: "at most" | "at least", limit: number, unit = "×"): void {
  const met = bound === "at most" ? median(values) <= limit : median(values) >= limit;
  verdicts.push([what, `${bound} ${limit}${unit}`, spread(values), met ? "met" : "**missed**"]);
}

export function printTargets(): void {
  printTable("Targets", ["Measure", "Target", "Measured", ""], verdicts);
}
