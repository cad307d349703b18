import { computeSignals } from "../../insight/signals/signals.js";
import type { Call, Outcome } from "../call.js";
import { formatTable, oneLine, paragraphs, section } from "../layout.js";
import { withRecords } from "../records.js";

export default async function signals(call: Call, _flags: object, id: string): Promise<Outcome> {
  const data = await computeSignals(await withRecords(call, (records) => records.audit(id)));
  const figure = (tokens: number): string => tokens.toLocaleString("en-US").padStart(13);
  const rows = data.steps.map(({ step, passedTokens, storedTokens }) => [
    step,
    figure(passedTokens),
    figure(storedTokens),
  ]);
  const warnings = data.warnings.map(({ code, message }) => `${code}: ${oneLine(message)}`).join("\n");
  return {
    data,
    text: () =>
      paragraphs(
        formatTable([["STEP", "TOKENS PASSED", "TOKENS STORED"], ...rows]),
        section("Warnings", warnings) || "No warnings.",
      ),
  };
}
