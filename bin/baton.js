#!/usr/bin/env node
import { existsSync } from "node:fs";

// A checkout runs its source as it is now. The package ships no source, and runs its build.
if (existsSync(new URL("../src/tooling/cli/main.ts", import.meta.url))) {
  // Only for speed: LangGraph's many files load in a third of the time before TypeScript's hooks are in place.
  const [command = "help"] = process.argv.slice(2);
  if (!/^(new|help|-h|--help|-V|--version)$/.test(command)) await import("@langchain/langgraph");
  const { register } = await import("tsx/esm/api");
  register();
  await import("../src/tooling/cli/main.ts");
} else if (existsSync(new URL("../dist/src/tooling/cli/main.js", import.meta.url))) {
  await import("../dist/src/tooling/cli/main.js");
} else {
  console.error("Baton was installed from git without its build. Allow its prepare script, and install it again.");
  process.exitCode = 1;
}
