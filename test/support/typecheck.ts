import { createRequire } from "node:module";
import { join } from "node:path";
import { root } from "./files.js";

// An import would first scan the whole compiler for its exports.
const ts = createRequire(import.meta.url)("typescript");

/**
 * The compiler's complaints about each of these files, under the project's own settings.
 * `sources` adds files that are not on disk.
 */
export function typeErrors(files: string[], sources: Record<string, string> = {}) {
  const { config } = ts.readConfigFile(join(root, "tsconfig.json"), ts.sys.readFile);
  const { options } = ts.parseJsonConfigFileContent(config, ts.sys, root);
  const host = ts.createCompilerHost(options);
  host.jsDocParsingMode = ts.JSDocParsingMode.ParseForTypeErrors;
  const { readFile, fileExists } = host;
  host.readFile = (name) => sources[name] ?? readFile(name);
  host.fileExists = (name) => name in sources || fileExists(name);
  const names = [...files, ...Object.keys(sources)];
  const program = ts.createProgram(names, options, host);
  const errorsIn = (name) => {
    const file = program.getSourceFile(name);
    const found = [...program.getSyntacticDiagnostics(file), ...program.getSemanticDiagnostics(file)];
    return found.map((diagnostic) => ts.formatDiagnostic(diagnostic, host));
  };
  return new Map(names.map((name) => [name, errorsIn(name)]));
}
