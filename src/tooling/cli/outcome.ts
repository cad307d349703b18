export const EXIT = { done: 0, failed: 1, wrong: 2, waiting: 3 } as const;

/** What a command has to say, in both of its forms. */
export interface Outcome {
  /** Printed with `--json`. */
  data: unknown;
  /** Printed without it. */
  text(): string;
  status?: number;
}
