import type { AddressInfo } from "node:net";
import { openDatabase } from "langgraph-baton";
import { bearerTokens } from "../users.js";
import { createApp } from "./app.js";
import { refund } from "./refund.js";

const userOf = bearerTokens();
const db = await openDatabase(process.env.BATON_DB || ".baton/runs.db");
const app = createApp((tenant) => db.tenant(tenant).runs(refund), userOf);

app.listen(Number(process.env.PORT ?? 3000), "127.0.0.1", () => {
  console.log(`Listening on http://127.0.0.1:${(app.address() as AddressInfo).port}`);
});

// Closing the database leaves unfinished runs ready to resume.
for (const signal of ["SIGINT", "SIGTERM"]) {
  process.once(signal, async () => {
    app.close();
    await db.close();
    app.closeAllConnections();
  });
}
