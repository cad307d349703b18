import { once } from "node:events";
import { createServer, type Server } from "node:http";
import { type AddressInfo, isIPv6 } from "node:net";
import { resolve } from "node:path";
import { getRequestListener } from "@hono/node-server";
import { isConversation } from "../../../core/conversation/field.js";
import { errorCode, errorMessage, invalidInput } from "../../../core/errors.js";
import { type AnyWorkflow, getDefinition } from "../../../core/flow/definition.js";
import { isForAnyone, listUserSteps } from "../../../core/flow/user-steps.js";
import { parseFields } from "../../../core/state/field-refs.js";
import { readText } from "../../../core/text/files.js";
import { describeType, quoted } from "../../../core/text/wording.js";
import type { Values } from "../../../core/values/copy.js";
import { parseJson } from "../../../core/values/parse-json.js";
import { importExport } from "../../project/workflows.js";
import { canChat } from "../../server/chat/routes.js";
import { type Handler, serveWorkflows } from "../../server/handler.js";
import { Refusal } from "../../server/refusal.js";
import type { ChatOptions } from "../../server/route.js";
import {
  type Authenticate,
  authenticateLocally,
  authenticateTokens,
  isLoopback,
  isOperator,
  type User,
} from "../../server/users.js";
import { type Call, type Outcome, removePassword } from "../call.js";
import { note, print } from "../terminal.js";
import { runWorkers, type Served, type WorkerFlags } from "../workers.js";

interface Flags extends WorkerFlags {
  port?: number;
  host?: string;
  auth?: string;
  basePath?: string;
}

async function listen(handler: Handler, host: string, port: number): Promise<Server> {
  const server = createServer(getRequestListener(handler, { overrideGlobalObjects: false }));
  try {
    await once(server.listen(port, host), "listening");
    return server;
  } catch (error) {
    const cause = errorCode(error) === "EADDRINUSE" ? "it is in use" : errorMessage(error);
    throw invalidInput(
      `The console cannot listen on port ${port} of ${host}: ${cause}. Give another --port or --host.`,
    );
  }
}

/** A sample may name a customer, and a step's role may be the staff's, so only an operator gets either. */
function offerChat(workflow: AnyWorkflow): ChatOptions {
  const definition = getDefinition(workflow);
  const { fields, spec } = definition;
  const sample = Object.entries(workflow.sample ?? {}).filter(([name]) => !isConversation(fields, name));
  return {
    async input(user) {
      if (isOperator(user)) return Object.fromEntries(sample);
      const others = spec.input.filter(({ name }) => !isConversation(fields, name));
      const isOpen = listUserSteps(definition).every(([, step]) => isForAnyone(step));
      if (isOpen && !(await parseFields(fields, others, {}, "caller")).faults) return {};
      const fix = 'To serve customers, name it under "chats" in createHandler.';
      throw new Refusal("forbidden", `This chat needs inputs or a role, so only an operator may begin it here. ${fix}`);
    },
  };
}

export default async function serve(call: Call, flags: Flags): Promise<Outcome> {
  const { port = 4100, host = "127.0.0.1", auth, basePath = "" } = flags;
  const hostname = isIPv6(host) ? `[${host}]` : host;
  if (!auth && !isLoopback(hostname))
    throw invalidInput(
      `With no --auth, every visitor is an operator, so the console listens on loopback alone and not on "${host}". ` +
        "Give --auth a file of tokens, or a module that exports authenticate.",
    );
  if (auth && call.flags.tenant) note("Warning: with --auth each user has a tenant, so --tenant has no effect.");
  if (call.flags.reveal) note("Warning: the console masks sensitive values, so --reveal has no effect.");
  const authenticate = auth ? await loadAuthenticate(auth) : authenticateLocally(call.tenant);

  const names = await runWorkers(call, flags, async (served) => {
    const workflows = served.map(({ workflow, settings, db }) => ({
      workflow,
      open: async (tenant: string) => db.tenant(tenant).runs<Values, Values, unknown>(workflow as never, settings),
    }));
    const talkers = served.map(({ workflow }) => workflow).filter(canChat);
    const chats = Object.fromEntries(talkers.map((workflow) => [workflow.name, offerChat(workflow)]));
    const handler = serveWorkflows(workflows, { db: (served[0] as Served).db, authenticate, basePath, chats });
    const server = await listen(handler, host, port);
    const path = basePath.split("/").filter(Boolean).join("/");
    const address = `http://${hostname}:${(server.address() as AddressInfo).port}${path && `/${path}`}`;
    const who = auth ? `for the users of ${auth}` : `for you alone, as an operator of the tenant "${call.tenant}"`;
    // With --json, standard output is one document, which comes at the end.
    if (call.flags.json) note(`The console is at ${address}`);
    else print(`The console is at ${address}\n`);
    note(
      `Serving ${quoted(served.map(({ workflow }) => workflow.name))} from ${removePassword(call.address)}, ${who}.`,
    );
    return { refuse: () => server.close(), end: () => server.closeAllConnections() };
  });
  return {
    data: { stopped: true, workflows: names },
    text: () => "The console has stopped, and handed its runs back.",
  };
}

// What `--auth` names: a JSON file of tokens, or a module that exports `authenticate`.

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
