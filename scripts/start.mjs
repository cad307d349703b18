// `npm start`: the loan's demo or, in a fork that has deleted it, what to type next.
import { existsSync, readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

const inCheckout = (/** @type {string} */ path) => new URL(`../${path}`, import.meta.url);
const [demo, config] = ["graphs/loan/demo.ts", "langgraph.json"].map(inCheckout);

if (existsSync(demo)) {
  // Only for speed, as in bin/baton.js.
  await import("@langchain/langgraph");
  (await import("tsx/esm/api")).register({ tsconfig: fileURLToPath(inCheckout("tsconfig.json")) });
  await import(demo.href);
} else {
  // A fork's own workflows may act on real services, so none is run unasked.
  const { parse } = await import("jsonc-parser");
  const ids = Object.keys((existsSync(config) && parse(readFileSync(config, "utf8"))?.graphs) || {});
  if (ids.length > 0)
    console.log(`Run a workflow on its sample:\n${ids.map((id) => `  npx baton run ${id}\n`).join("")}`);
  console.log("Add a workflow, with a sample and a test:\n  npx baton new <name>");
}
