// "langgraph-baton/http". The library never imports this folder, so an app that serves nothing does not load it.
export { createHandler, type Handler, type HandlerOptions } from "./handler.js";
export type { ChatOptions } from "./route.js";
export { type Authenticate, authenticateTokens, type User } from "./users.js";
