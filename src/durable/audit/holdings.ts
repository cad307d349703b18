export type { Scope as Holdings } from "./scope.js";
