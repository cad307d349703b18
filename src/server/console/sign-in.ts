// The pages for those who cannot go on: signing in with a token, and every other refusal.
import { deleteCookie, setCookie } from "hono/cookie";
import { html } from "../../insight/report/html.js";
import { Refusal } from "../refusal.js";
import { linkTo, type Visit } from "../route.js";
import { identify, TOKEN, TOKEN_COOKIE, takesTokens } from "../users.js";
import { receiveDraft } from "./form/draft.js";
import { renderButtonLink, renderMain, showPage } from "./page.js";

/** A stranger may post this form, so it has a limit of its own. */
const LONGEST_FORM = 16_000;
const COOKIE_SECONDS = 12 * 3600;

const TITLES: Partial<Record<Refusal["code"], string>> = {
  unauthorized: "You are not signed in",
  forbidden: "You cannot do this",
  not_found: "Not found",
  no_route: "Not found",
  not_waiting: "This is no longer waiting",
  too_large: "That is too large",
  server_error: "Something went wrong",
};

function showSignIn(visit: Visit, next: string, isWrong = false): Response {
  const fault = html`<p class="fault" role="alert">That token is not known. Check it, and paste it again.</p>`;
  const form = html`<section><form method="post" action="${linkTo(visit, "sign-in")}"><input type="hidden" name="next" value="${next}">
    <input hidden autocomplete="username" value="baton">
    <div class="${isWrong ? "field wrong" : "field"}"><label for="token">Token</label>
    <div id="notes"><p class="hint">Whoever runs this console can give you one.</p>${isWrong && fault}</div>
    <input id="token" name="token" type="password" autocomplete="current-password" aria-describedby="notes"${isWrong && html` aria-invalid="true"`} required autofocus></div>
    <button class="primary">Sign in</button></form></section>`;
  return showPage(visit, { title: "Sign in", status: 401, body: renderMain({ title: "Sign in", narrow: true }, form) });
}

export function showRefusal(visit: Visit, { code, message, status }: Refusal): Response {
  const { pathname, search } = new URL(visit.http.req.url);
  if (code === "unauthorized" && takesTokens(visit.server.authenticate))
    return showSignIn(visit, visit.http.req.method === "GET" ? pathname + search : "");
  const title = TITLES[code] ?? "That was not done";
  const body = html`<section><p class="prose" role="alert">${message}</p>${renderButtonLink("Go to the inbox", linkTo(visit, "inbox"))}</section>`;
  return showPage(visit, { title, status, body: renderMain({ title, narrow: true }, body) });
}

export async function signIn(visit: Visit): Promise<Response> {
  const { server, http } = visit;
  if (!takesTokens(server.authenticate)) throw new Refusal("no_route", "This console has no sign-in page of its own.");
  const draft = await receiveDraft(visit, LONGEST_FORM);
  const [token, next] = [draft.get("token")?.trim() ?? "", draft.get("next") ?? ""];
  const asBearer = (): Request => new Request(http.req.url, { headers: { authorization: `Bearer ${token}` } });
  if (!TOKEN.test(token) || !(await identify(server.authenticate, asBearer()))) return showSignIn(visit, next, true);
  // Behind a proxy, only the browser's own word tells that it speaks HTTPS.
  const secure = (http.req.header("origin") ?? http.req.url).startsWith("https:");
  const cookie = { path: linkTo(visit), httpOnly: true, sameSite: "Lax", secure, maxAge: COOKIE_SECONDS } as const;
  setCookie(http, TOKEN_COOKIE, token, cookie);
  const isOwnPage = next.startsWith(`${server.basePath}/`) && /^\/(?![/\\])[!-~]*$/.test(next);
  return http.redirect(isOwnPage ? next : linkTo(visit), 303);
}

export function signOut(visit: Visit): Response {
  deleteCookie(visit.http, TOKEN_COOKIE, { path: linkTo(visit) });
  return visit.http.redirect(linkTo(visit), 303);
}
