export { Changed } from "./changed-flow.js";
