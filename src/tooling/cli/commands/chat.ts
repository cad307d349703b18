// Talks to a workflow: the person at the terminal is its user, and answers its other questions too.

import { isConversation } from "../../../core/conversation/field.js";
import { type BatonError, invalidInput } from "../../../core/errors.js";
import { findStep, listDefinitions, WORKFLOW, type WorkflowDefinition } from "../../../core/flow/definition.js";
import { isQuestion } from "../../../core/kinds.js";
import { fieldNames } from "../../../core/state/field-refs.js";
import { escapeControls } from "../../../core/text/wording.js";
import type { Runs } from "../../../database.js";
import { redactAudit, redactRun } from "../../../durable/audit/redact.js";
import { Replay } from "../../../durable/audit/replay.js";
import { listTurns } from "../../../durable/audit/turns.js";
import type { CallOptions } from "../../../durable/execution/own-run.js";
import type { Question, Run } from "../../../durable/runs/run.js";
import { findWorkflow, type LoadedWorkflow } from "../../project/workflows.js";
import type { Call, Outcome } from "../call.js";
import { askForTurn, askQuestion, describeCommands, YOU } from "../chat/ask.js";
import { HungUp, Keyboard } from "../chat/keyboard.js";
import { Screen } from "../chat/screen.js";
import { drive, explainRefusal, findRun } from "../drive.js";
import { buildInput, type InputFlags, readInput } from "../input/supplied.js";
import { oneLine, section } from "../layout.js";
import { note, print } from "../terminal.js";

interface Flags extends InputFlags {
  id?: string;
  run?: string;
  by?: string;
}

interface Chat {
  call: Call;
  definition: WorkflowDefinition;
  runs: Runs;
  keyboard: Keyboard;
  screen: Screen;
  options: CallOptions;
}

function checkConversation({ flags }: Call, { id, workflow }: LoadedWorkflow): void {
  const fields = listDefinitions(workflow[WORKFLOW]).flatMap(({ fields }) => Object.values(fields));
  const talks = fields.filter(({ layer }) => layer === "conversation");
  if (talks.length === 0) throw invalidInput(`"${id}" has no conversation() among its fields. Start it with "run".`);
  if (!flags.reveal && talks.some(({ sensitive }) => sensitive))
    throw invalidInput(`The conversation of "${id}" is sensitive. Add --reveal to show it here.`);
}

/** The sample gives every input but the user's first words, which are theirs to type unless a person's step asks first. */
async function startRun(
  { definition, runs, keyboard, options }: Chat,
  { workflow }: LoadedWorkflow,
  flags: Flags,
): Promise<Run> {
  const { spec, fields, elements } = definition;
  const field = fieldNames(spec.input).find((name) => isConversation(fields, name));
  const sample = Object.fromEntries(Object.entries(workflow.sample ?? {}).filter(([name]) => name !== field));
  if (flags.input === undefined && Object.keys(sample).length > 0) note("Using the sample's other inputs.");
  const base = flags.input === undefined ? sample : await readInput(flags.input);
  const input = await buildInput(workflow, base, flags);
  const opener = [...elements.values()].find((element) => "conversation" in element);
  const isAsked = field !== undefined && input?.[field] === undefined && opener?.kind !== "human";
  const opening = isAsked && { ...input, [field]: await keyboard.readWords(YOU) };
  return runs.start(opening || input, { ...options, id: flags.id });
}

/** Asks until the answer is one that the run takes. */
async function answerQuestion(chat: Chat, { id }: Run, question: Question, by: string | undefined): Promise<Run> {
  const { call, definition, runs, keyboard, options } = chat;
  const field = question.kind === "human" ? findStep(definition, question.step)?.conversation?.field : undefined;
  for (;;) {
    try {
      const value = await (field ? askForTurn(keyboard, question, field) : askQuestion(keyboard, question));
      return await runs.answer(id, question.id, value, { ...options, by }).catch(explainRefusal(call, id));
    } catch (error) {
      const { code, message } = error as BatonError;
      if (!["invalid_answer", "invalid_input", "not_waiting"].includes(code)) throw error;
      note(message.replace(/^--set /, ""));
      // Someone else has answered, or the deadline has passed.
      if (code === "not_waiting") return runs.resume(id, options);
    }
  }
}

/** Prints what has been said, and gives the run as it may be shown. */
async function catchUp({ call, runs, screen }: Chat, run: Run, recalled = false): Promise<Run> {
  const audit = await runs.audit(run.id);
  const { reveal } = call.flags;
  screen.catchUp(listTurns(new Replay(reveal ? audit : redactAudit(audit))), recalled);
  return reveal ? run : redactRun(run, audit);
}

async function talk(chat: Chat, first: Run, by: string | undefined): Promise<Run> {
  let [run, isExplained] = [first, false];
  for (;;) {
    const question = (await catchUp(chat, run)).waiting.find(isQuestion);
    if (run.status !== "waiting" || !question) return run;
    if (!isExplained && question.kind === "human" && findStep(chat.definition, question.step)?.conversation) {
      note(describeCommands(question));
      isExplained = true;
    }
    try {
      run = await answerQuestion(chat, run, question, by);
    } catch (error) {
      if (error instanceof HungUp) return run;
      throw error;
    }
  }
}

export default async function chat(call: Call, flags: Flags, name: string): Promise<Outcome> {
  if (flags.input === "-") throw invalidInput("Standard input is the conversation. Give --input a file.");
  const earlier = flags.run === undefined ? undefined : await findRun(call, flags.run, { wait: true, graph: name });
  const found = earlier?.found ?? (await findWorkflow(call.project, name, { warn: note }));
  checkConversation(call, found);
  const definition = found.workflow[WORKFLOW];
  const screen = new Screen(call.flags.json ? (text) => process.stderr.write(escapeControls(text)) : print);
  // A sensitive value can be masked only in a whole message.
  const streams = call.flags.reveal || listDefinitions(definition).every(({ sensitive }) => sensitive.size === 0);

  const converse = async (runs: Runs, { signal }: CallOptions): Promise<Run> => {
    const options: CallOptions = { signal, ...(streams && { onToken: (token, id) => screen.stream(token, id) }) };
    const chat = { call, definition, runs, keyboard: new Keyboard(signal), screen, options };
    try {
      if (!earlier) return await talk(chat, await startRun(chat, found, flags), flags.by);
      const { id } = await catchUp(chat, earlier.run, true);
      return await talk(chat, await runs.resume(id, options).catch(explainRefusal(call, id)), flags.by);
    } finally {
      screen.endLine();
      chat.keyboard.close();
    }
  };
  try {
    const outcome = await drive(call, found, { wait: true, graph: name }, async (runs, options) => {
      const run = await converse(runs, options);
      // The conversation is on the screen already.
      const others = Object.entries(run.result ?? {}).filter(([field]) => !isConversation(definition.fields, field));
      return call.flags.json ? run : { ...run, result: Object.fromEntries(others) };
    });
    const { id, status, waiting } = outcome.data as Run;
    if (!waiting.some(isQuestion) || call.address === ":memory:") return outcome;
    return {
      ...outcome,
      text: () => section(`Run ${oneLine(id)} is ${status}. Go on with:`, call.next("chat", name, "--run", id)),
    };
  } catch (error) {
    if (!(error instanceof HungUp)) throw error;
    return { data: null, text: () => "Nothing was said, so no run was started." };
  }
}
