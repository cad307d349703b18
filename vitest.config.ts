import { existsSync } from "node:fs";
import { availableParallelism } from "node:os";
import { fileURLToPath } from "node:url";
import { configDefaults, defineConfig } from "vitest/config";

const inCheckout = (path: string): string => fileURLToPath(new URL(path, import.meta.url));

// A fork may delete a bundled workflow, and our tests of it then go too.
const deleted = ["loan", "research", "article"].filter((name) => !existsSync(inCheckout(`graphs/${name}`)));

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts", "{graphs,examples}/**/*.test.ts"],
    // The package's own name leads to the source, as in tsconfig.json, and never to a stale build.
    alias: {
      "langgraph-baton/http": inCheckout("src/server/index.ts"),
      "langgraph-baton": inCheckout("src/index.ts"),
      // scripts/test-newest-openai.mjs names another release of the client.
      ...(process.env.BATON_TEST_OPENAI && { "@langchain/openai": `${process.env.BATON_TEST_OPENAI}/dist/index.js` }),
    },
    exclude: [...configDefaults.exclude, "test/postgres/**", ...deleted.map((name) => `test/graphs/${name}/**`)],
    setupFiles: ["test/support/setup.ts"],
    // Many tests wait on child processes, so even two cores have room for two.
    maxWorkers: Math.max(2, availableParallelism() - 1),
    testTimeout: 120_000,
    hookTimeout: 120_000,
  },
});
