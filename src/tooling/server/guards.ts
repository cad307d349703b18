// What every request passes before its route, and what every response carries.

import type { MiddlewareHandler } from "hono";
import type { z } from "zod";
import { errorMessage } from "../../core/errors.js";
import { counted } from "../../core/text/wording.js";
import { describeIssues } from "../../core/values/parse.js";
import { parseJson } from "../../core/values/parse-json.js";
import { OWNER } from "../../core/waits/wait.js";
import { Refusal } from "./refusal.js";
import type { Server, Visit } from "./route.js";
import { identifyVisitor } from "./sessions.js";
import { isOperator, type User } from "./users.js";

const HEADERS = {
  "content-security-policy":
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
  "cross-origin-resource-policy": "same-origin",
  "referrer-policy": "same-origin",
  "x-content-type-options": "nosniff",
  "x-frame-options": "DENY",
};

export const addSafetyHeaders: MiddlewareHandler = async (http, next) => {
  await next();
  for (const [name, value] of Object.entries(HEADERS)) http.res.headers.set(name, value);
  if (!http.res.headers.has("cache-control")) http.res.headers.set("cache-control", "no-store");
};

/** A browser says where a post comes from. A program says nothing, and holds no cookie that a site could borrow. */
export function refuseCrossSite({ headers, url }: Request): void {
  const [site, origin] = [headers.get("sec-fetch-site"), headers.get("origin")];
  const ownHosts = [new URL(url).host, headers.get("host")];
  const isOwn = site
    ? site === "same-origin" || site === "none"
    : origin === null || (URL.canParse(origin) && ownHosts.includes(new URL(origin).host));
  if (!isOwn) throw new Refusal("forbidden", "A page of another site cannot post here. Use the console's own forms.");
}

export async function authorise(visit: Visit, who: "user" | "operator"): Promise<User> {
  const known = await identifyVisitor(visit);
  if (!known) throw new Refusal("unauthorized", "This server does not know who you are. Sign in, or send your token.");
  const user = visit.server.chats.size > 0 ? { ...known, roles: known.roles.filter((role) => role !== OWNER) } : known;
  visit.user = user;
  if (who === "user" || isOperator(user)) return user;
  throw new Refusal("forbidden", 'This needs the role "operator". Your own questions are in the inbox.');
}

/** Stops reading at the limit, whatever length the request claims. */
export async function readBody({ server: { maxBodyBytes }, http }: Visit, limit = maxBodyBytes): Promise<Buffer> {
  const tooLarge = new Refusal("too_large", `The body is over the limit of ${counted(limit, "byte")}. Send less.`);
  if (Number(http.req.header("content-length")) > limit) throw tooLarge;
  const chunks: Uint8Array[] = [];
  let bytes = 0;
  for await (const chunk of http.req.raw.body?.values({ preventCancel: true }) ?? []) {
    bytes += chunk.length;
    if (bytes > limit) throw tooLarge;
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

export async function readJson<Body>(call: Visit, schema: z.ZodType<Body>): Promise<Body> {
  const bytes = await readBody(call);
  let json: unknown;
  try {
    json = parseJson(new TextDecoder("utf-8", { fatal: true }).decode(bytes).trim() || "{}", "The body");
  } catch (error) {
    const isUndecoded = error instanceof TypeError;
    throw new Refusal("bad_request", isUndecoded ? "The body is not UTF-8. Send a JSON object." : errorMessage(error));
  }
  // A value of the right form that is out of bounds is the library's to refuse.
  const issues = schema.safeParse(json).error?.issues.filter(({ code }) => code !== "too_big" && code !== "too_small");
  if (!issues?.length) return json as Body;
  throw new Refusal("bad_request", `The body is not what this route takes. ${describeIssues("", issues).join(" ")}`);
}

/** Counts one more open stream of a tenant's or a user's, and gives the function that ends it. */
export function countStream({ streams, maxStreams }: Server, holder: string, subject: string): () => void {
  const countOpen = (): number => streams.get(holder) ?? 0;
  if (countOpen() >= maxStreams) {
    const fault = `${subject} ${counted(maxStreams, "stream")} open, which is the limit`;
    throw new Refusal("too_many_streams", `${fault}. Close one first.`);
  }
  streams.set(holder, countOpen() + 1);
  return () => void (countOpen() > 1 ? streams.set(holder, countOpen() - 1) : streams.delete(holder));
}
