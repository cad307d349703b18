// The AI SDK's own chat client, as `useChat` drives it, and servers for it to talk to.
import { AbstractChat, DefaultChatTransport, lastAssistantMessageIsCompleteWithApprovalResponses } from "ai";
import { onTestFinished } from "vitest";
import { openDatabase } from "../../src/index.js";
import { createHandler } from "../../src/tooling/server/index.js";
import { newAddress } from "./databases.js";
import { events } from "./mock-openai.js";

const ROLES = { olga: ["operator"], sue: ["supervisor"], oscar: ["owner"] };

class Chat extends AbstractChat {
  /** Each message as one line. */
  get lines() {
    return linesOf(this.messages);
  }
}

export const linesOf = (messages) =>
  messages.map(
    ({ role, parts }) => `${role}: ${parts.map((part) => part.text ?? `<${part.state ?? part.type}>`).join("|")}`,
  );

/** As React's, it holds copies. */
class State {
  status = "ready";
  error = undefined;
  snapshot = (value) => structuredClone(value);

  constructor(public messages) {}

  pushMessage(message) {
    this.messages = [...this.messages, structuredClone(message)];
  }

  replaceMessage(at, message) {
    this.messages = this.messages.with(at, structuredClone(message));
  }
}

/** A server with a connection of its own. */
export async function serveChat(workflow, { address = undefined, keys = undefined, ...options } = {}) {
  address ??= await newAddress();
  const db = await openDatabase(address, { keys });
  onTestFinished(() => db.close());
  const handler = createHandler({
    db,
    workflows: [workflow],
    authenticate: ({ headers }) => {
      const name = headers.get("x-user");
      return name ? { tenant: "shop", name, roles: ROLES[name] ?? [] } : undefined;
    },
    chats: { [workflow.name]: { input: ({ name }) => ({ customerId: name }) } },
    ...options,
  });
  const api = `/api/chats/${workflow.name}`;
  const send = (user, path, body?) =>
    handler(
      new Request(`http://localhost${path}`, {
        headers: user ? { "x-user": user } : {},
        ...(body && { method: "POST", body: JSON.stringify(body) }),
      }),
    );
  const json = async (user, path, body?) => (await send(user, path, body)).json();
  const history = async (user = "ann", id = "c1") => (await json(user, `${api}/${id}`)).messages;
  /** A page that has just loaded. */
  const open = async (user = "ann", id = "c1") =>
    new Chat({
      id,
      state: new State(await history(user, id)),
      sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses,
      transport: new DefaultChatTransport({
        api: `http://localhost${api}`,
        headers: { "x-user": user },
        fetch: (url, init) => handler(new Request(url, init)),
      }),
    });
  const shop = db.tenant("shop");
  const run = async () => (await shop.list()).runs[0];
  return { address, db, shop, run, api, handler, send, json, history, open };
}

/** A mock's reply that says `start`, and holds until it is told to `end` or to break off. */
export function held(start) {
  const piece = (delta, finish_reason?) => ({
    id: "held",
    model: "mock-1",
    choices: [{ index: 0, delta, finish_reason }],
  });
  let release: (rest?: string) => void;
  const released = new Promise((resolve) => {
    release = resolve;
  });
  const reply = async (_, outgoing) => {
    outgoing.writeHead(200, events([]).headers).write(events([piece({ role: "assistant", content: start })]).body);
    const rest = await released;
    if (rest !== undefined)
      outgoing.end(events([piece({ content: rest }), piece({}, "stop")], "data: [DONE]\n\n").body);
    else outgoing.destroy();
    return new Promise(() => {});
  };
  return Object.assign(reply, { end: (rest = "") => release(rest), breakOff: () => release() });
}
