// A run must stay within one copy of the library, and a workflow may have imported another than the command's.

import { createRequire } from "node:module";
import { extname } from "node:path";
import { fileURLToPath } from "node:url";
import type { AnyWorkflow } from "../../core/flow/definition.js";
import { WORKFLOW } from "../../core/flow/definition.js";
import type { openDatabase } from "../../database.js";
import type { Workflow } from "../../define-workflow.js";

/** The `openDatabase` of the copy that defined this workflow. */
export async function importOpenDatabase(workflow: AnyWorkflow): Promise<typeof openDatabase> {
  const { origin } = workflow[WORKFLOW];
  const module = new URL(`./database${extname(fileURLToPath(origin))}`, origin);
  const require = createRequire(origin);
  // Compiled to CommonJS, the same files are yet another copy, whose graphs come from LangGraph's CommonJS build.
  const required = require.cache[fileURLToPath(module)]?.exports;
  const isRequired =
    required && (workflow as Workflow).compile() instanceof require("@langchain/langgraph").CompiledStateGraph;
  return (isRequired ? required : await import(module.href)).openDatabase;
}
