import { defineConfig } from "vitest/config";
import { library } from "./vitest.config.js";

// `npm run test:postgres` starts the server that these need.
export default defineConfig({
  test: {
    ...library,
    include: [
      "test/durable/postgres/**/*.test.ts",
      "test/core/waits/*.test.ts",
      "test/durable/worker/schedules.test.ts",
      "test/tooling/server/{api,audit,chat,leaks}.test.ts",
      "test/tooling/testing/crashable.test.ts",
      "test/simulation/*.test.ts",
      "test/langgraph/promises.test.ts",
      "test/agents/approval.test.ts",
      "test/tooling/insight/backtest/*.test.ts",
      "test/durable/runs/{calls,effects,tickets,labels,ledger}.test.ts",
      "test/durable/audit/stored-history.test.ts",
      "test/durable/storage/migrations/*.test.ts",
      "test/durable/storage/{address,checkpointer-validation,encryption,group-commit,guarantees}.test.ts",
      "test/durable/runs/rollback*.test.ts",
      "test/durable/runs/{watch,budget,limits,max-failures}.test.ts",
      "test/durable/worker/{worker,processes,liveness,notices}.test.ts",
    ],
    exclude: [],
    env: { BATON_TEST_ENGINE: "postgres" },
    // Several tests run worker processes of their own.
    fileParallelism: false,
  },
});
