// Whether offline rules may stand in for a missing model. A deploy that lost its key must not act by them.
import { readEnv } from "../../core/options.js";

/** The `baton` command that this process runs. */
export interface BatonCommand {
  name: string;
  /** Tells the person who typed it that rules are running. A command that runs unattended has none. */
  announce?: (() => void) | undefined;
}

// A workflow may load another copy of the library than the command's. Unlike the environment, no child inherits this.
const COMMAND = Symbol.for("langgraph-baton.command");

export function setCommand(command: BatonCommand): void {
  Reflect.set(globalThis, COMMAND, command);
}

/** Says where we are, if rules may not run here unasked. If they may, the person at the terminal is told. */
export function admitRules(): { refusedIn: string } | undefined {
  const command: BatonCommand | undefined = Reflect.get(globalThis, COMMAND);
  if (command && !command.announce) return { refusedIn: `in ${command.name}` };
  const mode = readEnv("NODE_ENV");
  if (mode ? mode !== "development" && mode !== "test" : !command)
    return { refusedIn: mode ? `with NODE_ENV=${mode}` : "with NODE_ENV unset" };
  command?.announce?.();
  return undefined;
}
