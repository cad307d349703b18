// Every command and flag. A command's own file is loaded only when it is called.
import { createRequire } from "node:module";
import { Command, CommanderError, Option } from "commander";
import { type BatonCommand, setCommand } from "../../agents/models/offline-default.js";
import { ACTIONS, type ActionName, FILTER, isBulk, runsCode } from "../../durable/runs/actions.js";
import { EXIT, type Outcome, type Perform, prepareCall } from "./call.js";
import { addFlags, count, countFromZero, gather, named, port, SET, toFlag } from "./flags.js";
import { note } from "./terminal.js";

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
  const command = (usage: string, summary: string, load: () => Promise<Perform | { default: Perform }>): Command => {
    const defined = program.command(usage).description(summary);
    return defined.action(async () => {
      const call = prepareCall(program.opts());
      setCommand(describeCommand(defined));
      const loaded = await load();
      done(await ("default" in loaded ? loaded.default : loaded)(call, defined.opts() as never, ...defined.args));
    });
  };

  const [read, explain] = [() => import("./commands/read.js"), () => import("./commands/explain.js")];

  for (const name of Object.keys(ACTIONS) as ActionName[]) {
    const action = ACTIONS[name];
    const load = async (): Promise<Perform> =>
      isBulk(name)
        ? (await import("./commands/bulk.js")).default[name]
        : runsCode(name)
          ? (await import("./commands/runner-actions.js")).default[name]
          : (await import("./commands/record-actions.js")).default[name];
    const defined = addFlags(command(name === "start" ? "run" : toFlag(name).slice(2), action.summary, load), action);
    if (isBulk(name)) defined.option("--yes", "do not ask first");
    if (runsCode(name) && action.parameters.includes("run"))
      defined.option("--graph <id>", "which entry of langgraph.json to use, when several name the run's workflow");
  }
  command("chat <workflow>", "talk to a workflow that has a conversation", () => import("./commands/chat.js"))
    .option("--input <file>", "a JSON file with the other inputs (default: those of the workflow's sample)")
    .option(...SET)
    .option("--id <id>", "the new run's id", named)
    .addOption(new Option("--run <id>", "go on with this run").argParser(named).conflicts(["id", "input", "set"]))
    .option("--by <name>", "who is answering", named);
  command("show <run>", "show a run's status, result and questions", async () => (await read()).show);
  command("effects <run>", "list what a run has done to the world", async () => (await read()).effects);
  addFlags(
    command("list", "list runs, newest first", async () => (await read()).list),
    { options: FILTER },
  )
    .option("--limit <n>", "how many to list (default: 50)", count)
    .option("--cursor <cursor>", "go on from an earlier page");
  command("audit <run>", "show all that a run recorded", () => import("./commands/audit.js"))
    .option("--follow", "print each entry as it is stored, until the run has ended or failed")
    .option("--verify", "check the hash chain instead")
    .option("--head <hash>", "check too that the chain still holds this earlier head", named);
  command("why <run> <field>", "show what a field's value depends on", async () => (await explain()).why);
  command("signals <run>", "show tokens passed and stored, with warnings", async () => (await explain()).signals);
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
  command(
    "rekey",
    "bring every run under the first key in BATON_KEYS",
    async () => (await import("./commands/record-actions.js")).rekey,
  );
  command("serve", "serve the console and the API, with a worker", () => import("./commands/serve.js"))
    .option("--port <n>", "0 takes any free one (default: 4100)", port)
    .option("--host <address>", "any but loopback needs --auth (default: 127.0.0.1)", named)
    .option("--auth <file>", "a JSON file of tokens, or a module that exports authenticate", named)
    .option("--base-path <path>", "serve under this path, such as /baton", named)
    .option("--notify <file>", "a module that exports notify, to be told of questions and failures", named)
    .option("--concurrency <n>", "how many runs the worker takes at once", count);
  command(
    "worker",
    "take up queued and abandoned runs until stopped",
    async () => (await import("./workers.js")).worker,
  )
    .option("--notify <file>", "a module that exports notify, to be told of questions and failures", named)
    .option("--concurrency <n>", "how many runs at once", count);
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
