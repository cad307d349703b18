export interface Warning {
  code: "growing_context" | "over_passing" | "under_passing";
  /** The path of the step that shows the fault most clearly. */
  step: string;
  /** Made of names and counts, and never of a value. */
  message: string;
}

export interface Finding extends Warning {
  /** Findings with one cause are one warning, however many rounds or items repeat it. */
  cause: string;
  /** The heaviest finding speaks for its cause. */
  weight: number;
}

export function mergeFindings(findings: Finding[]): Warning[] {
  const causes = new Map<string, Finding>();
  for (const finding of findings) {
    const key = `${finding.code} ${finding.cause}`;
    if (finding.weight > (causes.get(key)?.weight ?? -1)) causes.set(key, finding);
  }
  return [...causes.values()].map(({ code, step, message }) => ({ code, step, message }));
}
