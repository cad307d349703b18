// What `--auth` names: a JSON file of tokens, or a module that exports `authenticate`.
import { resolve } from "node:path";
import { errorMessage, invalidInput } from "../../core/errors.js";
import { readText } from "../../core/text/files.js";
import { describeType } from "../../core/text/wording.js";
import { parseJson } from "../../core/values/parse-json.js";
import { importExport } from "../project/workflows.js";
import { type Authenticate, authenticateTokens, type User } from "../server/users.js";

export async function loadAuthenticate(file: string): Promise<Authenticate> {
  const text = readText(file);
  const users = /\.json$/i.test(file) ? parseJson(text, `"${file}"`) : undefined;
  try {
    if (users !== undefined) return authenticateTokens(users as Record<string, User>);
    const authenticate = await importExport(resolve(file), "authenticate");
    if (typeof authenticate === "function") return authenticate as Authenticate;
    throw new Error(
      `Its "authenticate" is ${describeType(authenticate)}. Export a function from a request to its user.`,
    );
  } catch (error) {
    throw invalidInput(`"${file}" cannot serve as --auth. ${errorMessage(error)}`);
  }
}
