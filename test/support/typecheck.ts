import { join } from "node:path";
import ts from "typescript";
import { root } from "./files.js";

/** The compiler's complaints about these files, under the project's own settings. `sources` adds files that are not on disk. */
export function typeErrors(files: string[], sources: Record<string, string> = {}) {
  const { config } = ts.readConfigFile(join(root, "tsconfig.json"), ts.sys.readFile);
  const { options } = ts.parseJsonConfigFileContent(config, ts.sys, root);
  const host = ts.createCompilerHost(options);
  const { readFile, fileExists } = host;
  host.readFile = (name) => sources[name] ?? readFile(name);
  host.fileExists = (name) => name in sources || fileExists(name);
  const names = [...files, ...Object.keys(sources)];
  const program = ts.createProgram(names, options, host);
  return names.flatMap((name) => {
    const file = program.getSourceFile(name);
    const found = [...program.getSyntacticDiagnostics(file), ...program.getSemanticDiagnostics(file)];
    return found.map((diagnostic) => ts.formatDiagnostic(diagnostic, host));
  });
}
