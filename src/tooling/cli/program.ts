// Every command and flag. A command's own file is loaded only when it is called.
import { createRequire } from "node:module";
import { Command, CommanderError, InvalidArgumentError, Option } from "commander";
import { type BatonCommand, setCommand } from "../../agents/models/offline-default.js";
import { type Call, EXIT, type Outcome, prepareCall } from "./call.js";
import { note } from "./terminal.js";

type Perform = (call: Call, flags: never, ...args: string[]) => Promise<Outcome>;

function count(text: string): number {
  if (!/^[1-9]\d{0,8}$/.test(text)) throw new InvalidArgumentError("Give a whole number, at least 1.");
  return Number(text);
}

function countFromZero(text: string): number {
  if (!/^\d{1,9}$/.test(text)) throw new InvalidArgumentError("Give a whole number, 0 or more.");
  return Number(text);
}

function port(text: string): number {
  if (!/^\d{1,5}$/.test(text) || Number(text) > 65_535) throw new InvalidArgumentError("Give a port, from 0 to 65535.");
  return Number(text);
}

/** Keeps `--db --json` from creating a database named "--json". */
function named(text: string): string {
  if (text.trim() === "" || text.startsWith("--")) throw new InvalidArgumentError("Its value is missing.");
  return text;
}

const gather = (item: string, earlier: string[] = []): string[] => [...earlier, item];

const SET = [
  "--set <field=value>",
  "set one field, or a.b inside one; @file reads a file (repeatable)",
  gather,
] as const;
const ID = ["--id <id>", "the new run's id", named] as const;
const GRAPH = ["--graph <id>", "which entry of langgraph.json to use, when several name the run's workflow"] as const;
const BUDGET = ["--budget <tokens>", "start no request to a model once the run has used this many", count] as const;
const NO_WAIT = ["--no-wait", "queue the run for a worker"] as const;

function describeCommand(called: Command): BatonCommand {
  const name = `baton ${called.name()}`;
  if (called.name() === "worker") return { name };
  if (called.opts().auth) return { name: `${name} --auth` };
  let said = false;
  const announce = (): void => {
    if (!said) note("No model is set, so agents run their offline rules. To use a model, set OPENAI_API_KEY.");
    said = true;
  };
  return { name, announce };
}

function define(program: Command, done: (outcome: Outcome) => void): void {
  const command = (usage: string, summary: string, load: () => Promise<{ default: Perform }>): Command => {
    const defined = program.command(usage).description(summary);
    return defined.action(async () => {
      const call = prepareCall(program.opts());
      setCommand(describeCommand(defined));
      done(await (await load()).default(call, defined.opts() as never, ...defined.args));
    });
  };

  command("run <workflow>", "start a run", () => import("./commands/run.js"))
    .option("--input <file>", "a JSON file, or - for standard input (default: the workflow's sample)")
    .option(...SET)
    .option(...ID)
    .option(...BUDGET)
    .option(...NO_WAIT);
  command("answer <run>", "answer a run's question, and go on", () => import("./commands/answer.js"))
    .option("--value <json>", "the answer as JSON, @file, or - for standard input")
    .option(...SET)
    .option("--question <id>", "which question, by its id or its step; needed when several are open")
    .option("--by <name>", "who is answering", named)
    .option(...GRAPH)
    .option(...BUDGET)
    .option(...NO_WAIT);
  command("chat <workflow>", "talk to a workflow that has a conversation", () => import("./commands/chat.js"))
    .option("--input <file>", "a JSON file with the other inputs (default: those of the workflow's sample)")
    .option(...SET)
    .option(...ID)
    .addOption(new Option("--run <id>", "go on with this run").argParser(named).conflicts(["id", "input", "set"]))
    .option("--by <name>", "who is answering", named);
  command("send <run> <event>", "send a run an event, and go on", () => import("./commands/send.js"))
    .option("--value <json>", "the event's value as JSON, @file, or - for standard input")
    .option(...SET)
    .option("--key <key>", "the same key again changes nothing", named)
    .option("--subject <subject>", "which wait it is for")
    .option("--by <name>", "who is sending it", named)
    .option(...GRAPH)
    .option(...NO_WAIT);
  command("resume <run>", "go on after a crash or a failure", () => import("./commands/resume.js"))
    .option(...GRAPH)
    .option(...BUDGET)
    .option(...NO_WAIT);
  command("rerun <run>", "start a new run that reuses the unchanged steps", () => import("./commands/rerun.js"))
    .option("--input <file>", "JSON to lay over the earlier input, or - for standard input")
    .option(...SET)
    .option("--from <step>", "run this step again even if nothing has changed (repeatable)", gather)
    .option("--reuse <step>", "keep this step's result though its source text has changed (repeatable)", gather)
    .option("--reuse-all", "the same for every step")
    .option("--keep-original", "leave an unfinished run as it is, instead of taking its place")
    .option("--keep-answers", "reuse each answer and event whose step would show the same values")
    .option(...ID)
    .option(...GRAPH)
    .option(...BUDGET)
    .option(...NO_WAIT);
  command("rollback <run>", "undo what a run's steps did, last step first", () => import("./commands/rollback.js"))
    .option(...GRAPH)
    .option(...NO_WAIT);
  command("show <run>", "show a run's status, result and questions", () => import("./commands/show.js"));
  command("cancel <run>", "stop a run for good", () => import("./commands/cancel.js"));
  command("list", "list runs, newest first", () => import("./commands/list.js"))
    .option("--status <status>", "queued, running, waiting, completed, failed, cancelled or rolled_back")
    .option("--limit <n>", "how many to list (default: 50)", count)
    .option("--cursor <cursor>", "go on from an earlier page");
  command("audit <run>", "show all that a run recorded", () => import("./commands/audit.js"))
    .option("--follow", "print each entry as it is stored, until the run has ended or failed")
    .option("--verify", "check the hash chain instead")
    .option("--head <hash>", "check too that the chain still holds this earlier head", named);
  command("why <run> <field>", "show what a field's value depends on", () => import("./commands/why.js"));
  command("signals <run>", "show tokens passed and stored, with warnings", () => import("./commands/signals.js"));
  command("backtest <workflow> <step>", "try today's step on past runs", () => import("./commands/backtest.js"))
    .option("--id <run>", "take this run in place of the newest (repeatable)", gather)
    .option("--limit <n>", "how many runs to take (default: the 100 newest)", count)
    .option("--model <name>", 'ask this model, or "offline" for the rules', named)
    .option("--without <read>", "withhold this read (repeatable)", gather)
    .option("--ignore <field>", "do not compare this field (repeatable)", gather)
    .option("--run-code", "allow a code step, which may have effects")
    .option("--max-changed <n>", "exit with 1 if more cases change, or if any fails", countFromZero)
    .addOption(new Option("--ablate", "withhold each of an agent's reads in turn").conflicts("without"));
  command("report <run>", "write a run as one HTML page", () => import("./commands/report.js")).option(
    "--out <file>",
    "where to write it (default: the run's id, with .html)",
    named,
  );
  command(
    "check [workflow]",
    "check workflows and, with --db, their unfinished runs",
    () => import("./commands/check.js"),
  ).option("--mermaid", "print the flow as a Mermaid diagram");
  command("new <name>", "add a workflow, with a sample and a test", () => import("./commands/new.js"));
  command("prune", "erase old runs that have ended", () => import("./commands/prune.js"))
    .requiredOption("--older-than <age>", "such as 30d, 12h or 45m")
    .option("--failed", "erase failed runs too");
  command("rekey", "bring every run under the first key in BATON_KEYS", () => import("./commands/rekey.js"));
  command("erase <run>", "remove all that a run stored", () => import("./commands/erase.js"));
  command("serve", "serve the console and the API, with a worker", () => import("./commands/serve.js"))
    .option("--port <n>", "0 takes any free one (default: 4100)", port)
    .option("--host <address>", "any but loopback needs --auth (default: 127.0.0.1)", named)
    .option("--auth <file>", "a JSON file of tokens, or a module that exports authenticate", named)
    .option("--base-path <path>", "serve under this path, such as /baton", named)
    .option("--concurrency <n>", "how many runs the worker takes at once", count);
  command("worker", "take up queued and abandoned runs until stopped", () => import("./commands/worker.js")).option(
    "--concurrency <n>",
    "how many runs at once",
    count,
  );
}

export async function dispatch(args: string[]): Promise<Outcome> {
  let said = "";
  const say = (text: string): void => {
    said += text;
  };
  let outcome: Outcome | undefined;
  const manifest = import.meta.url.endsWith(".ts") ? "../../../package.json" : "../../../../package.json";
  const program = new Command("baton")
    .description("Run, inspect and check the workflows in langgraph.json.")
    .option("--db <address>", "a SQLite file or a postgres:// address (default: BATON_DB, else .baton/runs.db)", named)
    .option("--tenant <id>", 'whose runs (default: BATON_TENANT, else "default")', named)
    .option("--json", "print one JSON document")
    .option("--reveal", "show sensitive values")
    .version(createRequire(import.meta.url)(manifest).version)
    .addHelpText("after", "\nExit status: 0 done, 1 failed, 2 a wrong call or bad input, 3 waiting.")
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({ writeOut: say, writeErr: say, outputError: () => {}, getOutHasColors: () => false })
    .exitOverride();
  define(program, (given) => {
    outcome = given;
  });
  try {
    await program.parseAsync(args, { from: "user" });
    return outcome as Outcome;
  } catch (error) {
    if (!(error instanceof CommanderError)) throw error;
    const status = error.exitCode === 0 ? EXIT.done : EXIT.wrong;
    if (said !== "") return { data: { text: said.trimEnd() }, text: () => said.trimEnd(), status };
    const called = program.commands.find((each) => each.name() === program.args[0]);
    error.message += `\nSee: npx baton ${called ? `${called.name()} ` : ""}--help`;
    throw error;
  }
}
