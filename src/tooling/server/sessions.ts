// A browser's sign-in. It is a row, so every server on the database knows it, and signing out ends it on all of them.
// The row holds the token, sealed with a key that only the cookie gives. Neither is of use without the other.
import { createCipheriv, createDecipheriv, createHmac, randomBytes } from "node:crypto";
import { deleteCookie, getCookie, setCookie } from "hono/cookie";
import type { Connection } from "../../durable/runs/repository.js";
import { execute, query } from "../../durable/storage/driver.js";
import { linkTo, openRecords, type Visit } from "./route.js";
import { identify, takesTokens, type User } from "./users.js";

const COOKIE = "baton_session";
const SESSION_SECONDS = 12 * 3600;
/** Each key seals one text, so it needs no nonce of its own. A damaged token is simply not known. */
const CIPHER = ["aes-256-ctr", Buffer.alloc(16)] as const;

const derive = (secret: string, use: "id" | "key"): Buffer => createHmac("sha256", secret).update(use).digest();
const deriveId = (secret: string): string => derive(secret, "id").toString("hex");
/** Sessions belong to no tenant, and all tenants share one store. */
const openStore = ({ server }: Visit): Connection["store"] => openRecords(server, "default").connection.store;

export function identifyToken({ server, http }: Visit, token: string): Promise<User | undefined> {
  return identify(server.authenticate, new Request(http.req.url, { headers: { authorization: `Bearer ${token}` } }));
}

/** Asks `authenticate` each time, so that a withdrawn token ends its sessions too. */
export async function identifyVisitor(visit: Visit): Promise<User | undefined> {
  const { server, http } = visit;
  const user = await identify(server.authenticate, http.req.raw);
  const secret = takesTokens(server.authenticate) && getCookie(http, COOKIE);
  if (user || !secret || /^Bearer /i.test(http.req.header("authorization") ?? "")) return user;
  const store = openStore(visit);
  const sql = "SELECT token FROM baton_sessions WHERE id = ? AND ends_at > ?";
  const [row] = await store.driver.read(() => query<{ token: string }>(sql, deriveId(secret), store.now()));
  if (!row) return undefined;
  const token = createDecipheriv(CIPHER[0], derive(secret, "key"), CIPHER[1]).update(row.token, "base64");
  return identifyToken(visit, token.toString());
}

export async function endSession(visit: Visit): Promise<void> {
  const secret = getCookie(visit.http, COOKIE);
  if (secret)
    await openStore(visit).driver.write(() => execute("DELETE FROM baton_sessions WHERE id = ?", deriveId(secret)));
  deleteCookie(visit.http, COOKIE, { path: linkTo(visit) });
}

export async function beginSession(visit: Visit, token: string): Promise<void> {
  const { http } = visit;
  const [store, secret] = [openStore(visit), randomBytes(32).toString("base64url")];
  const sealed = createCipheriv(CIPHER[0], derive(secret, "key"), CIPHER[1]).update(token).toString("base64");
  const [now, replaced] = [store.now(), deriveId(getCookie(http, COOKIE) ?? "")];
  await store.driver.write(function* () {
    yield* execute("DELETE FROM baton_sessions WHERE ends_at <= ? OR id = ?", now, replaced);
    const sql = "INSERT INTO baton_sessions (id, token, ends_at) VALUES (?, ?, ?) ON CONFLICT DO NOTHING";
    yield* execute(sql, deriveId(secret), sealed, now + SESSION_SECONDS * 1000);
  });
  // Behind a proxy, only the browser's own word tells that it speaks HTTPS.
  const secure = (http.req.header("origin") ?? http.req.url).startsWith("https:");
  setCookie(http, COOKIE, secret, {
    path: linkTo(visit),
    httpOnly: true,
    sameSite: "Lax",
    secure,
    maxAge: SESSION_SECONDS,
  });
}
