// The process around a command: its streams, its errors and its exit status.
import { CommanderError } from "commander";
import { errorMessage } from "../../core/errors.js";
import { EXIT, type Outcome } from "./call.js";
import { dispatch } from "./program.js";
import { claimStdout, exit, note, print, printJson } from "./terminal.js";

const args = process.argv.slice(2);
const json = args.includes("--json");

function describeFailure(error: unknown): { code: string; message: string; status: number } {
  const message = errorMessage(error);
  if (error instanceof CommanderError) {
    return {
      code: "invalid_input",
      message: message.replace(/^error: (.)/, (_, c) => c.toUpperCase()),
      status: EXIT.wrong,
    };
  }
  // The error may come from the workflow's own copy of the library, so it is known by its name.
  const { name, code, stack } = (error ?? {}) as Partial<Error> & { code: string };
  if (name === "BatonError") return { code, message, status: code === "storage_failed" ? EXIT.failed : EXIT.wrong };
  return { code: "crashed", message: stack ?? message, status: EXIT.failed };
}

let ending = false;

async function end({ data, text, status = EXIT.done }: Outcome): Promise<void> {
  const shown = json ? (await import("../../core/values/json.js")).toJson(data) : text();
  if (ending) return;
  ending = true;
  if (json) printJson(shown);
  else if (shown !== "") print(`${shown}\n`);
  await exit(status);
}

async function fail(thrown: unknown): Promise<void> {
  const { status, ...error } = describeFailure(thrown);
  note(error.message);
  await end({ data: { error }, text: () => "", status });
}

claimStdout();
process.on("uncaughtException", fail);
process.once("beforeExit", () => fail(new Error("The workflow is waiting on a promise that nothing will settle.")));
dispatch(args).then(end).catch(fail);
