// A line on standard error for each step that ends and, on a terminal, a spinner for those that are running.
import type { Spinner } from "yocto-spinner";
import { formatDuration } from "../../core/text/wording.js";
import type { RunEvent } from "../../durable/runs/run.js";
import { oneLine } from "./layout.js";
import { note } from "./terminal.js";

const ENDINGS = {
  completed: ["✓", ""],
  needs_review: ["?", "needs review"],
  waiting: ["?", "waiting"],
  failed: ["✗", "failed"],
  interrupted: ["-", "interrupted"],
} as const;

export interface Progress {
  onEvent(event: RunEvent): void;
  /** Known once a step has started. */
  runId(): string | undefined;
  stop(): void;
}

export function formatEvent(event: RunEvent): string {
  const name = `${event.undo ? "undo " : ""}${oneLine(event.step)}`;
  if (event.type === "step_start") return `… ${name}`;
  const [mark, word] = ENDINGS[event.status];
  return `${mark} ${name} (${event.reused ? "reused" : word || formatDuration(event.durationMs ?? 0)})`;
}

async function spinnerIfLive(): Promise<Spinner | undefined> {
  if (!process.stderr.isTTY || process.env.TERM === "dumb" || "CI" in process.env) return undefined;
  return (await import("yocto-spinner")).default({ handleSignals: false });
}

export async function showProgress(): Promise<Progress> {
  const spinner = await spinnerIfLive();
  const running = new Set<string>();
  let runId: string | undefined;

  function onEvent(event: RunEvent): void {
    // First of all, so that the run can be found even if this process is killed.
    if (runId === undefined) note(`Running ${oneLine(event.runId)}`);
    runId = event.runId;
    running[event.type === "step_start" ? "add" : "delete"](oneLine(event.step));
    if (event.type === "step_end" || !spinner) note(formatEvent(event));
    if (!spinner) return;
    const names = [...running];
    spinner.text = names.slice(0, 3).join(", ") + (names.length > 3 ? ` and ${names.length - 3} more` : "");
    spinner.start();
  }

  return { onEvent, runId: () => runId, stop: () => void spinner?.stop() };
}

const BAR_WIDTH = 24;

/** On a terminal, a bar. In a log, a line for each tenth of a long job. */
export async function showBar(total: number): Promise<{ advance(): void; stop(): void }> {
  const spinner = (await spinnerIfLive())?.start();
  let done = 0;
  function advance(): void {
    done += 1;
    const full = Math.min(Math.floor((done / total) * BAR_WIDTH), BAR_WIDTH);
    const text = `${"█".repeat(full).padEnd(BAR_WIDTH, "░")} ${done}/${total}`;
    if (!spinner && (done === total || done % Math.max(100, Math.ceil(total / 10)) === 0)) note(text);
    if (spinner && done % Math.ceil(total / 200) === 0) spinner.text = text;
  }
  return { advance, stop: () => void spinner?.stop() };
}
