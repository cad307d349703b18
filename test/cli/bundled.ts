// The command and the fixtures as one bundle, for the tests that start it often and don't mind how it loads.
import { join } from "node:path";
import { bundlePackage } from "../support/bundles.js";
import * as checkout from "./project.js";

const entries = ["src/cli/main.ts", "src/project/module-hooks.ts", "src/database.ts", "test/cli/fixtures/workflows.ts"];
const dir = bundlePackage(entries, "dist/src/cli");

export const bin = join(dir, "bin", "baton.js");
export const start = (cwd, args, options = {}) => checkout.start(cwd, args, { command: bin, ...options });
export const project = (files) => checkout.project(files, bin);
export const projectOf = (...names) => project(checkout.listExports(join(dir, "dist/src/cli/workflows.js"), names));
