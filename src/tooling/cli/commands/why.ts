import { redactAudit } from "../../../durable/audit/redact.js";
import { buildTrees, type Line } from "../../insight/lineage/tree.js";
import { explainField } from "../../insight/lineage/why.js";
import type { Call, Outcome } from "../call.js";
import { oneLine, paragraphs } from "../layout.js";
import { withRecords } from "../records.js";

function formatTree({ text, isNote, children }: Line, first = "", rest = ""): string {
  const below = children.map((child, at) =>
    at === children.length - 1
      ? formatTree(child, `${rest}└─ `, `${rest}   `)
      : formatTree(child, `${rest}├─ `, `${rest}│  `),
  );
  return [`${first}${isNote ? "• " : ""}${oneLine(text)}`, ...below].join("\n");
}

export default async function why(call: Call, _flags: object, id: string, field: string): Promise<Outcome> {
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
