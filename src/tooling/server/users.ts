// Who is calling, and the one way to tell that comes with Baton: tokens.
import { createHash } from "node:crypto";
import { z } from "zod";
import { invalidInput } from "../../core/errors.js";
import { isPlainObject } from "../../core/values/copy.js";
import { OPERATOR } from "../../durable/runs/inbox.js";
import { Refusal } from "./refusal.js";

export interface User {
  tenant: string;
  /** Answers and events are given in this name. */
  name: string;
  /** `"operator"` sees and does everything in the tenant. */
  roles: readonly string[];
}

/** Gives the user who sent a request, or nothing for a stranger. */
export type Authenticate = (request: Request) => User | undefined | Promise<User | undefined>;

const USER = z.object({
  tenant: z.string().min(1).max(200),
  name: z.string().min(1).max(1000),
  roles: z.array(z.string()).default([]),
});
const USER_EXAMPLE = '{ "tenant": "acme", "name": "kim", "roles": ["credit"] }';

/** A token this long cannot be found by guessing, so sign-ins need no limit of rate. */
export const TOKEN = /^[!-~]{16,512}$/;
const TAKES_TOKENS = Symbol.for("baton.takesTokens");

export function isOperator({ roles }: User): boolean {
  return roles.includes(OPERATOR);
}

export async function identify(authenticate: Authenticate, request: Request): Promise<User | undefined> {
  const given = await authenticate(request);
  if (!given) return undefined;
  const { data, error } = USER.safeParse(given);
  if (error) throw new Error(`authenticate() must give a user such as ${USER_EXAMPLE}.\n${z.prettifyError(error)}`);
  return data;
}

/** Whether the console should offer its sign-in page. */
export function takesTokens(authenticate: Authenticate): boolean {
  return TAKES_TOKENS in authenticate;
}

export function isLoopback(hostname: string): boolean {
  return /^(localhost|127(\.\d{1,3}){3}|\[::1\])$/i.test(hostname);
}

/**
 * Takes every caller for the one operator, so it is only for a server that listens on loopback. It checks the host,
 * since another site can point its own name at this machine and so get a browser to call.
 */
export function authenticateLocally(tenant: string): Authenticate {
  return ({ url, headers }) => {
    const hosts = [new URL(url).hostname, (headers.get("host") ?? "").replace(/:\d+$/, "")];
    if (hosts.every(isLoopback)) return { tenant, name: OPERATOR, roles: [OPERATOR] };
    throw new Refusal("forbidden", "With no --auth, this console answers only at localhost or 127.0.0.1.");
  };
}

// Tokens are looked up by hash, so the time that a lookup takes says nothing about them.
const hashToken = (token: string): string => createHash("sha256").update(token).digest("hex");

/** Knows each user by a token: in `Authorization: Bearer`, or typed once into the console's sign-in page. */
export function authenticateTokens(users: Record<string, User>): Authenticate {
  const entries = isPlainObject(users) ? Object.entries(users) : [];
  if (entries.length === 0)
    throw invalidInput(`There are no tokens. Map each token to a user, such as ${USER_EXAMPLE}.`);
  const known = new Map<string, User>();
  for (const [at, [token, given]] of entries.entries()) {
    const user = USER.strict().safeParse(given).data;
    // A refusal names a token by its place, since it may end up in a log.
    if (!user) throw invalidInput(`Token ${at + 1} has no valid user. Give one such as ${USER_EXAMPLE}.`);
    if (!TOKEN.test(token))
      throw invalidInput(
        `The token of "${user.name}" must be 16 to 512 ASCII characters, with no space. Make one with: openssl rand -hex 24`,
      );
    known.set(hashToken(token), user);
  }
  const authenticate: Authenticate = ({ headers }) => {
    const bearer = /^Bearer +(\S+)$/i.exec(headers.get("authorization") ?? "")?.[1];
    return known.get(hashToken(bearer ?? ""));
  };
  return Object.assign(authenticate, { [TAKES_TOKENS]: true });
}
