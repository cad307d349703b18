import { context, propagation, trace } from "@opentelemetry/api";
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-node";
import { describe, expect, onTestFinished, test } from "vitest";
import { agentWriting, audited } from "../../support/agents.js";
import { anthropic, gemini } from "../../support/mock-clients.js";
import { mockOpenAI } from "../../support/mock-openai.js";
import { anthropicSays, geminiSays } from "../../support/mock-providers.js";

const text = '{"output":{"answer":"ok"}}';

/** The attributes of each span of a run that has tokens. */
async function traceUsage(model) {
  const exporter = new InMemorySpanExporter();
  new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
  onTestFinished(() => {
    for (const api of [trace, context, propagation]) api.disable();
  });
  await audited(agentWriting(undefined, { model }).flow);
  return exporter
    .getFinishedSpans()
    .flatMap(({ attributes }) => ("gen_ai.usage.input_tokens" in attributes ? attributes : []));
}

describe.each([false, true])("with streaming: %s, spans count", (streaming) => {
  test("Anthropic's tokens once, with the cached ones", async () => {
    const usage = { input_tokens: 11, output_tokens: 7, cache_read_input_tokens: 900, cache_creation_input_tokens: 80 };
    const mock = await mockOpenAI(anthropicSays([{ type: "text", text }], "end_turn", { usage }));
    expect(await traceUsage(anthropic(mock, { streaming }))).toMatchObject([
      {
        "gen_ai.usage.input_tokens": 991,
        "gen_ai.usage.output_tokens": 7,
        "gen_ai.usage.cache_read.input_tokens": 900,
        "gen_ai.usage.cache_write.input_tokens": 80,
      },
    ]);
  });

  test("Gemini's thinking", async () => {
    const usageMetadata = { promptTokenCount: 600, candidatesTokenCount: 60, totalTokenCount: 48_660 };
    const mock = await mockOpenAI(geminiSays([{ text }], "STOP", { usageMetadata }));
    expect(await traceUsage(gemini(mock, { streaming }))).toMatchObject([{ "gen_ai.usage.output_tokens": 48_060 }]);
  });
});
