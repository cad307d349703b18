import { defineConfig } from "vitest/config";
import { library } from "./vitest.config.js";

// `npm run test:postgres` starts the server that these need.
export default defineConfig({
  test: {
    ...library,
    include: [
      "test/postgres/**/*.test.ts",
      "test/waits/*.test.ts",
      "test/worker/schedules.test.ts",
      "test/server/{api,audit,leaks}.test.ts",
      "test/testing/crashable.test.ts",
      "test/simulation/*.test.ts",
      "test/agents/approval.test.ts",
      "test/insight/backtest/*.test.ts",
      "test/runs/{calls,effects,ledger}.test.ts",
      "test/audit/stored-history.test.ts",
      "test/storage/migrations/*.test.ts",
      "test/storage/{address,checkpointer-validation,encryption,group-commit,guarantees}.test.ts",
      "test/runs/rollback*.test.ts",
      "test/runs/{watch,budget,limits,max-failures}.test.ts",
      "test/worker/{worker,processes,liveness}.test.ts",
    ],
    exclude: [],
    env: { BATON_TEST_ENGINE: "postgres" },
    // Several tests run worker processes of their own.
    fileParallelism: false,
  },
});
