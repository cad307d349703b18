// The commands that explain a run from its audit.
import { formatDollars } from "../../../core/text/wording.js";
import { redactAudit } from "../../../durable/audit/redact.js";
import { buildTrees, type Line } from "../../insight/lineage/tree.js";
import { explainField } from "../../insight/lineage/why.js";
import { computeSignals } from "../../insight/signals/signals.js";
import type { Call, Outcome } from "../call.js";
import { formatTable, oneLine, paragraphs, section } from "../layout.js";
import { withRecords } from "../records.js";

function formatTree({ text, isNote, children }: Line, first = "", rest = ""): string {
  const below = children.map((child, at) =>
    at === children.length - 1
      ? formatTree(child, `${rest}└─ `, `${rest}   `)
      : formatTree(child, `${rest}├─ `, `${rest}│  `),
  );
  return [`${first}${isNote ? "• " : ""}${oneLine(text)}`, ...below].join("\n");
}

export async function why(call: Call, _flags: object, id: string, field: string): Promise<Outcome> {
  const audit = await withRecords(call, (records) => records.audit(id));
  const { lineage, causes } = explainField(call.flags.reveal ? audit : redactAudit(audit), field);
  const list = (names: string[]): string => oneLine(names.join(", ")) || "none";
  return {
    data: lineage,
    text: () =>
      paragraphs(
        buildTrees(causes)
          .map((tree) => formatTree(tree))
          .join("\n\n"),
        `Inputs that it depends on: ${list(lineage.inputs)}\nInputs that could not have mattered: ${list(lineage.unused)}`,
      ),
  };
}

export async function signals(call: Call, _flags: object, id: string): Promise<Outcome> {
  const data = await computeSignals(await withRecords(call, (records) => records.audit(id)));
  const figure = (tokens: number): string => tokens.toLocaleString("en-US").padStart(13);
  const hasCost = data.steps.some(({ cost }) => cost !== undefined);
  const rows = data.steps.map(({ step, passedTokens, storedTokens, cost }) => [
    step,
    figure(passedTokens),
    figure(storedTokens),
    ...(cost === undefined ? [] : [formatDollars(cost)]),
  ]);
  const warnings = data.warnings.map(({ code, message }) => `${code}: ${oneLine(message)}`).join("\n");
  return {
    data,
    text: () =>
      paragraphs(
        formatTable([["STEP", "TOKENS PASSED", "TOKENS STORED", ...(hasCost ? ["COST"] : [])], ...rows]),
        section("Warnings", warnings) || "No warnings.",
      ),
  };
}
