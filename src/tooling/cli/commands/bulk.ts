// The commands that act on every matching run. They show the count, and ask first.
import { BatonError, invalidInput } from "../../../core/errors.js";
import { counted } from "../../../core/text/wording.js";
import type { Database, Runs } from "../../../database.js";
import { actOnAll, type BulkActions, type BulkScope, survey } from "../../../durable/runs/bulk.js";
import { type Call, EXIT, type Outcome, type Perform } from "../call.js";
import { HungUp, Keyboard } from "../chat/keyboard.js";
import { type FilterFlags, readFilter } from "../flags.js";
import { formatTable, paragraphs } from "../layout.js";
import { showBar } from "../progress.js";
import { withRecords } from "../records.js";
import { interruption, note } from "../terminal.js";

type Flags = FilterFlags & { yes?: boolean };

const WORDS = { resumeAll: ["Resume", "Queued"], cancelAll: ["Cancel", "Cancelled"] } as const;
const MOST_REFUSALS = 20;

async function confirm(question: string): Promise<boolean> {
  const keyboard = new Keyboard(undefined);
  try {
    return /^y(es)?$/i.test(await keyboard.read(`${question} [y/N] `));
  } catch (error) {
    if (!(error instanceof HungUp)) throw error;
    throw invalidInput(`${question} There was no answer, so nothing was changed. Give --yes to go on without asking.`);
  } finally {
    keyboard.close();
  }
}

function perform(action: keyof BulkActions, call: Call, flags: Flags, act?: BulkScope["act"]): Promise<Outcome> {
  const [[verb, past], filter] = [WORDS[action], readFilter(flags)];
  return withRecords(call, async (records) => {
    const { count, byStatus, ended, before } = await survey(action, records, filter);
    const nothing = { done: 0, refused: [] };
    if (count + ended === 0) return { data: nothing, text: () => `No matching run is left to ${verb.toLowerCase()}.` };
    const parts = Object.entries(byStatus).map(([status, runs]) => `${runs} ${status}`);
    const subject = `${counted(count, "run")} (${[...parts, ...(ended > 0 ? [`${ended} more cannot go on`] : [])].join(", ")})`;
    if (flags.yes) note(`Found ${subject}.`);
    else if (!(await confirm(`${verb} ${subject}?`)))
      return { data: nothing, text: () => "Nothing was changed.", status: EXIT.failed };

    const [bar, signal] = [await showBar(count + ended), interruption()];
    const scope: BulkScope = {
      records,
      before,
      signal,
      onTried: bar.advance,
      act: act ?? (({ id }) => records.stop(id)),
    };
    const data = await actOnAll(action, scope, filter).finally(bar.stop);
    const { done, refused } = data;
    const rows = refused.slice(0, MOST_REFUSALS).map(({ id, code }) => [id, code]);
    const text = (): string =>
      paragraphs(
        `${past} ${counted(done, "run")}.${signal.aborted ? " It was interrupted before the rest." : ""}`,
        refused.length > 0 &&
          `${counted(refused.length, "run was", "runs were")} refused:\n${formatTable([["RUN", "CODE"], ...rows])}`,
        refused.length > MOST_REFUSALS && "--json has them all.",
        action === "resumeAll" && done > 0 && `A worker takes them up:\n  ${call.next("worker")}`,
      );
    return { data, text, status: signal.aborted ? signal.reason : refused.length > 0 ? EXIT.failed : EXIT.done };
  });
}

async function resumeAll(call: Call, flags: Flags): Promise<Outcome> {
  const { findWorkflow, importOpenDatabase } = await import("../../project/workflows.js");
  const opened = new Map<string, Promise<Runs>>();
  const databases: Database[] = [];
  async function open(name: string): Promise<Runs> {
    const { workflow, settings } = await findWorkflow(call.project, name, { by: "name", warn: note }).catch(
      (error: Error) => {
        note(error.message);
        throw new BatonError("workflow_changed", error.message);
      },
    );
    const db = await (await importOpenDatabase(workflow))(call.address);
    databases.push(db);
    return db.tenant(call.tenant).runs(workflow as never, settings);
  }
  try {
    return await perform("resumeAll", call, flags, async ({ id, workflow }) => {
      const runs = opened.get(workflow) ?? open(workflow);
      opened.set(workflow, runs);
      return (await runs).resume(id, { wait: false });
    });
  } finally {
    await Promise.all(databases.map((db) => db.close()));
  }
}

const cancelAll = (call: Call, flags: Flags): Promise<Outcome> => perform("cancelAll", call, flags);

export default { resumeAll, cancelAll } satisfies Record<keyof BulkActions, Perform>;
