// A Node.js resolve hook that keeps a workflow on one copy of Baton, LangGraph and zod.
import { readFileSync } from "node:fs";
import type { ResolveFnOutput, ResolveHookContext } from "node:module";

type Resolved = ResolveFnOutput | Promise<ResolveFnOutput>;

const CHECKOUT = import.meta.url.endsWith(".ts") ? new URL("../../..", import.meta.url).href : undefined;

/** The same as `paths` in tsconfig.json, which tsx reads only when it starts in the checkout's root. */
const SOURCES = new Map([
  ["langgraph-baton", "src/index.ts"],
  ["langgraph-baton/http", "src/tooling/server/index.ts"],
  ["langgraph-baton/testing", "src/tooling/testing/index.ts"],
]);

/** Outside a "type": "module" package, TypeScript would become CommonJS, and load a second copy of all it imports. */
function asModule(resolved: ResolveFnOutput): ResolveFnOutput {
  if (!resolved.format?.startsWith("commonjs") || !/^file:[^?]*\.tsx?(\?|$)/.test(resolved.url)) return resolved;
  const source = readFileSync(new URL(resolved.url), "utf8");
  const needsCommonJs =
    /\b(__dirname|__filename|require[.(]|module\.exports)/.test(source) && !source.includes("import.meta");
  return needsCommonJs ? resolved : { ...resolved, format: "module" };
}

export function resolve(
  specifier: string,
  context: ResolveHookContext,
  next: (specifier: string, context: ResolveHookContext) => Resolved,
): Resolved {
  if (![...context.conditions].includes("import")) return next(specifier, context);
  // In a checkout the package's own name would lead to its build, which may be stale.
  const source = CHECKOUT && context.parentURL?.startsWith(CHECKOUT) && SOURCES.get(specifier);
  const resolved = next(source ? `${CHECKOUT}${source}` : specifier, context);
  return "then" in resolved ? resolved.then(asModule) : asModule(resolved);
}
