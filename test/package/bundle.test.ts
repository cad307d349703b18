import { execFile } from "node:child_process";
import { mkdirSync, symlinkSync } from "node:fs";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { build } from "esbuild";
import { expect, test } from "vitest";
import { tempDir } from "../support/files.js";

const APP = `
import { defineState, fact, openDatabase, output, workflow } from "./src/index.ts";
import { z } from "zod";
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-node";
const exporter = new InMemorySpanExporter();
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
const state = defineState({ notes: fact(z.string()), brief: output(z.string()) });
const shorten = state.summary("shorten", { from: "notes", to: "brief", maxTokens: 8 });
const flow = workflow({ name: "notes", state, input: ["notes"], result: ["brief"], flow: [shorten] });
openDatabase("runs.db").then(async (db) => {
  const run = await db.tenant("acme").runs(flow, { model: "offline" }).start({ notes: "The bridge is closed. ".repeat(9) });
  console.log(JSON.stringify({ ...(run.result ?? run.error), spans: exporter.getFinishedSpans().map(({ name }) => name) }));
  await db.close();
});
`;
const REQUIRE = 'import { createRequire as toRequire } from "node:module"; const require = toRequire(import.meta.url);';

test.each([
  ["esm", "app.mjs", REQUIRE],
  ["cjs", "app.cjs", ""],
])("an app bundled as %s runs with only SQLite's driver beside it", { timeout: 120_000 }, async (format, name, js) => {
  const dir = tempDir();
  mkdirSync(join(dir, "node_modules"));
  symlinkSync(resolve("node_modules/better-sqlite3"), join(dir, "node_modules", "better-sqlite3"));
  await build({
    stdin: { contents: APP, resolveDir: resolve(".") },
    bundle: true,
    platform: "node",
    external: ["better-sqlite3"],
    format,
    banner: { js },
    outfile: join(dir, name),
    logLevel: "error",
  });
  const { stdout, stderr } = await promisify(execFile)(process.execPath, [name], { cwd: dir, env: {} });
  const spans = ["invoke_agent shorten", "invoke_workflow notes"];
  expect([JSON.parse(stdout), stderr]).toEqual([{ brief: "The bridge is closed.", spans }, ""]);
});
