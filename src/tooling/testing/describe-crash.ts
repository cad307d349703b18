// Says in words where a crash fell.

import { counted } from "../../core/text/wording.js";
import type { Run } from "../../durable/runs/run.js";
import type { Side, WatchedAction } from "./crashable.js";

export interface Crash {
  write: number;
  side: Side;
  /** The call that it broke off, with what that delivers, such as "the answer to `review`", and its first write. */
  call: { delivers: string; step: string; write: number };
  /** What the connection that crashed had begun. */
  actions: WatchedAction[];
  /** The run as the crash left it, if it was stored by then. */
  left: Run | undefined;
}

const MOST_NAMED = 4;

function nameAction({ step, tool, undo }: WatchedAction): string {
  const name = tool === undefined ? `\`${step}\`` : `\`${tool}\` (a tool of \`${step}\`)`;
  return undo ? `the undo of ${name}` : name;
}

function listNames(actions: WatchedAction[]): string {
  const names = [...new Set(actions.map(nameAction))];
  const shown = names.length > MOST_NAMED + 1 ? names.slice(0, MOST_NAMED) : names;
  const rest = shown === names ? [] : [counted(names.length - MOST_NAMED, "other")];
  return new Intl.ListFormat("en-GB").format([...shown, ...rest]);
}

const isPlural = (actions: WatchedAction[]): boolean => new Set(actions.map(nameAction)).size > 1;

/** Those that no stored write has followed. A tool's call says more than the step that it is in. */
function listUnstored({ actions, write, side }: Crash): WatchedAction[] {
  const stored = side === "after" ? write : write - 1;
  const unstored = actions.filter(({ end }) => !end || (end.writes >= stored && end.how !== "paused"));
  const calls = actions.filter(({ tool, end }) => tool !== undefined && (!end || end.writes >= write - 1));
  return unstored.filter(({ step, tool }) => tool !== undefined || !calls.some((call) => call.step === step));
}

function describeUnstored(unstored: WatchedAction[], later: WatchedAction[]): string {
  const [acted, threw, running] = ["returned", "threw", undefined].map((how) =>
    unstored.filter(({ end }) => end?.how === how),
  ) as [WatchedAction[], WatchedAction[], WatchedAction[]];
  const results = isPlural(acted) ? "their results were" : "its result was";
  const clauses = [
    acted.length > 0 && `after ${listNames(acted)} acted and before ${results} stored`,
    threw.length > 0 && `after ${listNames(threw)} threw and before that was stored`,
    running.length > 0 && `while ${listNames(running)} ${isPlural(running) ? "were" : "was"} running`,
  ];
  const laterNames = new Set(later.map(nameAction));
  const again = unstored.filter((action) => laterNames.has(nameAction(action)));
  const who = again.length < unstored.length ? listNames(again) : isPlural(again) ? "they" : "it";
  return clauses.filter(Boolean).join(", and ") + (again.length > 0 ? `; ${who} then ran again` : "");
}

/** `later` is what ran after the crash. The words follow "crashed". */
export function describeCrash(crash: Crash, later: WatchedAction[]): { step: string; words: string } {
  const { write, side, call, actions, left } = crash;
  if (write === call.write)
    return { step: call.step, words: `just ${side} ${call.delivers} was stored; the caller then tried again` };

  const unstored = listUnstored(crash);
  const first = unstored.find(({ end }) => end) ?? unstored[0];
  if (first) return { step: first.step, words: describeUnstored(unstored, later) };

  const ended = actions.filter(({ end }) => end?.writes === write - 1 && end.how !== "paused");
  if (ended[0]) return { step: ended[0].step, words: `just after the outcome of ${listNames(ended)} was stored` };

  const step = left?.waiting[0]?.step ?? left?.progress.remaining[0] ?? call.step;
  return { step, words: `just ${side} a write, ${step ? `with the run at \`${step}\`` : "at the run's end"}` };
}
