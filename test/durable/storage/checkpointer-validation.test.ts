import { validate } from "@langchain/langgraph-checkpoint-validation";
import * as vitest from "vitest";
import { openDatabase } from "../../../src/index.js";
import { createPostgresDatabase, postgresUrl } from "../../support/databases.js";

// The suite expects a test runner's globals.
Object.assign(globalThis, vitest);
const server = postgresUrl ? await createPostgresDatabase() : undefined;
const db = await openDatabase(server?.address ?? ":memory:");
let tenants = 0;

validate({
  checkpointerName: "baton",
  async afterAll() {
    await db.close();
    await server?.drop();
  },
  // Each case expects an empty store, so this also shows that a tenant sees nothing of the others.
  createCheckpointer: () => db.tenant(`tenant ${++tenants}`).checkpointer,
});
