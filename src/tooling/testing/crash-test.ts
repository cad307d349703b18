// Tries a workflow with a crash on each side of each of its writes.

import { z } from "zod";
import { errorMessage, invalidInput } from "../../core/errors.js";
import { type AnyWorkflow, getDefinition } from "../../core/flow/definition.js";
import { MODEL, type Model, OVERRIDES } from "../../core/model.js";
import { ANY, checkOptions, FUNCTION, type Rules, TEXT } from "../../core/options.js";
import { describeType } from "../../core/text/wording.js";
import type { RunRecords } from "../../database.js";
import type { Workflow } from "../../define-workflow.js";
import type { Question, Run } from "../../durable/runs/run.js";
import { openSqlite } from "../../durable/storage/sqlite/driver.js";
import { type Scenario, Trial } from "./trial.js";

/** What `setup` gives. Any other keys are only handed on to `answer` and `check`. */
type Fixtures<Context> = ({ context?: Context; model?: Model } & object) | ReturnType<() => void>;

export interface CrashTestOptions<Input, Result, Setup> {
  /** By default, the workflow's `sample`. */
  input?: Input;
  /** Called afresh for each trial. What it makes stands for the outside world, and so outlives the crash. */
  setup?: () => Setup | Promise<Setup>;
  /** Replaces every step's model, unless `setup` gives one. With neither, agents run their offline rules. */
  model?: Model;
  /** Gives the answer to a question or an approval, or an event's value. If it gives nothing, any deadline passes. */
  answer?: (question: Question, setup: NoInfer<Setup>) => unknown;
  /** Who answers. A function can name another person for each sign-off. */
  by?: Scenario["by"];
  /** Throws if the trial went wrong. `runs` reads what it stored, such as the audit. */
  check: (run: Run<Result>, setup: NoInfer<Setup>, runs: RunRecords<Result>) => unknown;
  /** A failure's `point`, to replay that trial alone. */
  only?: number;
}

type Options = CrashTestOptions<unknown, unknown, Fixtures<unknown>>;

const OPTIONS: Rules<Options> = {
  input: ANY,
  setup: FUNCTION,
  model: MODEL,
  answer: FUNCTION,
  by: z.union([TEXT, FUNCTION]).describe("a name, or a function of the question"),
  check: FUNCTION.nonoptional(),
  only: z.int().min(0).describe('the "point" of a failure, which is a whole number'),
};

/** A trial that went wrong. Its cause is the check's own error. */
export class CrashTestError extends Error {
  override readonly name = "CrashTestError";
  /** Pass it as `only` to replay the trial. It is 0 for the run with no crash. */
  readonly point: number;
  /** The path of the step at which the crash fell, or empty if it fell at none. */
  readonly step: string;

  constructor(message: string, point: number, step: string, cause: unknown) {
    super(message, { cause });
    this.point = point;
    this.step = step;
  }
}

function describeEnd({ status, error, waiting }: Run): string {
  const ending = status === "waiting" ? `was left waiting at \`${waiting[0]?.step}\`` : status.replace("_", " ");
  return `The run ${ending}${error ? `: ${error.message}` : "."}`;
}

function explain(name: string, point: number, trial: Trial, run: Run | undefined, cause: unknown): CrashTestError {
  const crash = trial.describeCrash();
  const lines = [
    crash ? `"${name}" crashed ${crash.words}.` : `"${name}" went wrong with no crash at all.`,
    ...(run ? [describeEnd(run), `The check failed: ${errorMessage(cause)}`] : [errorMessage(cause)]),
    `Replay this trial with \`only: ${point}\`.`,
  ];
  return new CrashTestError(lines.join("\n"), point, crash?.step ?? run?.error?.step ?? "", cause);
}

async function setUp({ setup, model: shared }: Options): Promise<{ made: object; context: unknown; model: Model }> {
  const made = (await setup?.()) ?? {};
  if (typeof made !== "object" || Array.isArray(made))
    throw invalidInput(`The "setup" of crashTest() gave ${describeType(made)}. Return { context, model }.`);
  const { context, model = shared ?? "offline" } = made;
  checkOptions("setup", { model }, { model: MODEL });
  return { made, context, model: model === "offline" ? model : Object.assign([model].flat(), { [OVERRIDES]: true }) };
}

/** Gives the number of points, if the trial had no crash. */
async function runTrial(workflow: Workflow, options: Options, point: number, startAt: number): Promise<number> {
  const { input = workflow.sample ?? {}, answer, by, check, only } = options;
  const { made, ...settings } = await setUp(options);
  const ask = answer && ((question: Question): unknown => answer(question, made));
  // Not `openDriver`, which would read BATON_KEYS.
  const driver = await openSqlite(":memory:");
  const trial = new Trial(driver, { workflow, settings, input, answer: ask, by, startAt }, point);
  let run: Run | undefined;
  try {
    const ended = await trial.play();
    if (only && !trial.describeCrash()) {
      const fault = `The call to crashTest() has ${only} as its "only", and this run's points are 1 to ${trial.points}`;
      throw invalidInput(`${fault}. Give the "point" of a failure with the same input and answers.`);
    }
    run = ended;
    if ((await check(run, made, trial.runs)) === false) throw new Error("It returned false.");
    return trial.points;
  } catch (error) {
    // A bad input or answer is a fault of the test, which its own error explains.
    throw run || trial.describeCrash() ? explain(workflow.name, point, trial, run, error) : error;
  } finally {
    await trial.close();
    await driver.close();
  }
}

/**
 * Runs the workflow once in peace. Then runs it again for each of its writes to the database, crashing just before and
 * just after that write, and resumes it to the end. `points` is the number of crashes that were tried.
 */
export async function crashTest<Input, Result, Context, Setup extends Fixtures<NoInfer<Context>> = object>(
  workflow: AnyWorkflow & Pick<Workflow<Input, Result, Context>, "compile" | "sample">,
  options: CrashTestOptions<NoInfer<Input>, NoInfer<Result>, Setup>,
): Promise<{ points: number }> {
  getDefinition(workflow);
  checkOptions("crashTest", options, OPTIONS);
  const startAt = Date.now();
  const tryPoint = (point: number): Promise<number> => runTrial(workflow as never, options as never, point, startAt);
  const points = await tryPoint(options.only ?? 0);
  if (options.only !== undefined) return { points: Math.min(options.only, 1) };
  for (let point = 1; point <= points; point++) await tryPoint(point);
  return { points };
}
