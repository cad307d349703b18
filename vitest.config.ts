import { existsSync } from "node:fs";
import { availableParallelism } from "node:os";
import { fileURLToPath } from "node:url";
import { configDefaults, defineConfig } from "vitest/config";
import { BaseSequencer, type TestSpecification } from "vitest/node";

const inCheckout = (path: string): string => fileURLToPath(new URL(path, import.meta.url));

// A fork may delete a bundled workflow, and our tests of it then go too.
const deleted = ["loan", "research", "article", "support", "order"].filter(
  (name) => !existsSync(inCheckout(`graphs/${name}`)),
);

/** The files that wait on other processes start first, so that none of them is left to run alone at the end. */
class SlowFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    const rank = ({ moduleId }: TestSpecification): number =>
      /(liveness|processes|owner|console|chat-page|simulation|types|docs|cli\/new|build)\.test\.ts$/.test(moduleId)
        ? 0
        : 1;
    return (await super.sort(files)).sort((a, b) => rank(a) - rank(b));
  }
}

const common = {
  // The package's own name leads to the source, as in tsconfig.json, and never to a stale build.
  alias: {
    "langgraph-baton/http": inCheckout("src/tooling/server/index.ts"),
    "langgraph-baton/testing": inCheckout("src/tooling/testing/index.ts"),
    "langgraph-baton": inCheckout("src/index.ts"),
    // scripts/test-newest.mjs names another release of a package.
    ...(process.env.BATON_TEST_AI && { ai: `${process.env.BATON_TEST_AI}/dist/index.js` }),
    ...(process.env.BATON_TEST_OPENAI && { "@langchain/openai": `${process.env.BATON_TEST_OPENAI}/dist/index.js` }),
  },
  setupFiles: ["test/support/setup.ts"],
  // Runs leave much short-lived garbage, which a larger young generation collects less often.
  execArgv: ["--min-semi-space-size=64"],
  testTimeout: 120_000,
  hookTimeout: 120_000,
};

// The library's test files share processes, since importing it afresh takes longer than most of them run.
export const library = { ...common, isolate: false, globalSetup: ["test/support/scratch.ts"] };

export default defineConfig({
  test: {
    projects: [
      {
        test: {
          ...library,
          name: "library",
          include: ["test/**/*.test.ts"],
          exclude: [
            ...configDefaults.exclude,
            "test/{durable/postgres,core/tracing}/**",
            ...deleted.map((name) => `test/graphs/${name}/**`),
          ],
        },
      },
      // LangSmith's client reads its address once in a process, and OpenTelemetry keeps globals.
      { test: { ...common, name: "tracing", include: ["test/core/tracing/**/*.test.ts"] } },
      { test: { ...common, name: "workflows", include: ["{graphs,examples}/**/*.test.ts"] } },
    ],
    // Many tests wait on child processes, so even two cores have room for three.
    maxWorkers: Math.max(3, availableParallelism() - 1),
    sequence: { sequencer: SlowFirst },
  },
});
