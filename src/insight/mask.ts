export { redactAudit as maskAudit, redactRun as maskRun } from "./redact.js";
