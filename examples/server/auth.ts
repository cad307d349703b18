// Keeps tenants apart on the LangGraph server. docs/adopting.md says how to turn it on.
import { Auth, HTTPException } from "@langchain/langgraph-sdk/auth";
import { bearerTokens } from "../users.js";

const userOf = bearerTokens();

// Only these routes ask the handlers below. The dev server's others, such as a thread's /stream/events, serve anyone.
const GUARDED = /^\/(ok|(assistants|runs|store)(\/.*)?|threads(\/[^/]+(\/(state|history|runs|copy)(\/.*)?)?)?)$/;

export const auth = new Auth()
  .authenticate((request) => {
    const user = userOf(request.headers.get("authorization"));
    if (!user) throw new HTTPException(401, { message: "Send a known token as Authorization: Bearer <token>." });
    if (!GUARDED.test(new URL(request.url).pathname))
      throw new HTTPException(403, {
        message: "This route does not keep tenants apart. Use the thread's /runs routes.",
      });
    // Baton gives steps `tenant`, and records `identity` as who answered.
    return { ...user, permissions: [] };
  })
  .on("*", () => false)
  // All tenants share the assistants, so none may change them.
  .on(["assistants:read", "assistants:search"], () => true)
  // A run belongs to its thread's tenant.
  .on("threads", ({ action, value, user: { tenant } }) => {
    if (["create", "create_run", "update"].includes(action))
      Object.assign(value, { metadata: { ...("metadata" in value && value.metadata), tenant } });
    return { tenant };
  })
  .on("store", ({ value, user: { tenant } }) => {
    if (value.namespace?.[0] === tenant) return true;
    throw new HTTPException(403, { message: `Start the namespace with your tenant, "${tenant}".` });
  });
