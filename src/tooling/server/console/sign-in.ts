// The pages for those who cannot go on: signing in with a token, and every other refusal.
import { html } from "../../insight/report/html.js";
import { Refusal } from "../refusal.js";
import { linkTo, type Visit } from "../route.js";
import { beginSession, endSession, identifyToken, identifyVisitor } from "../sessions.js";
import { TOKEN, takesTokens } from "../users.js";
import { receiveDraft } from "./form/draft.js";
import { renderButtonLink, renderMain, showPage } from "./page.js";

/** A stranger may post this form, so it has a limit of its own. */
const LONGEST_FORM = 16_000;

const TITLES: Partial<Record<Refusal["code"], string>> = {
  unauthorized: "You are not signed in",
  forbidden: "You cannot do this",
  not_found: "Not found",
  no_route: "Not found",
  not_waiting: "This is no longer waiting",
  too_large: "That is too large",
  server_error: "Something went wrong",
};

function showSignIn(visit: Visit, next: string, isWrong = false, status: 200 | 401 = 401): Response {
  const fault = html`<p class="fault" role="alert">That token is not known. Check it, and paste it again.</p>`;
  const form = html`<section><form method="post" action="${linkTo(visit, "sign-in")}"><input type="hidden" name="next" value="${next}">
    <input hidden autocomplete="username" value="baton">
    <div class="${isWrong ? "field wrong" : "field"}"><label for="token">Token</label>
    <div id="notes"><p class="hint">Whoever runs this console can give you one.</p>${isWrong && fault}</div>
    <input id="token" name="token" type="password" autocomplete="current-password" aria-describedby="notes"${isWrong && html` aria-invalid="true"`} required autofocus></div>
    <button class="primary">Sign in</button></form></section>`;
  return showPage(visit, { title: "Sign in", status, body: renderMain({ title: "Sign in", narrow: true }, form) });
}

export function showRefusal(visit: Visit, { code, message, status }: Refusal): Response {
  const { req } = visit.http;
  // A form that was refused is filled again on the page that it came from.
  const from = req.method === "GET" ? req.url : (req.header("referer") ?? "");
  const { pathname = "", search = "" } = URL.canParse(from) ? new URL(from) : {};
  if (code === "unauthorized" && takesTokens(visit.server.authenticate)) return showSignIn(visit, pathname + search);
  const title = TITLES[code] ?? "That was not done";
  const body = html`<section><p class="prose" role="alert">${message}</p>${renderButtonLink("Go to the inbox", linkTo(visit, "inbox"))}</section>`;
  return showPage(visit, { title, status, body: renderMain({ title, narrow: true }, body) });
}

/** For a bookmark, or a reload after a wrong token. */
export async function offerSignIn(visit: Visit): Promise<Response> {
  const isNeeded = takesTokens(visit.server.authenticate) && !(await identifyVisitor(visit));
  return isNeeded ? showSignIn(visit, "", false, 200) : visit.http.redirect(linkTo(visit), 303);
}

export async function signIn(visit: Visit): Promise<Response> {
  const { server, http } = visit;
  if (!takesTokens(server.authenticate)) throw new Refusal("no_route", "This console has no sign-in page of its own.");
  const draft = await receiveDraft(visit, LONGEST_FORM);
  const [token, next] = [draft.get("token")?.trim() ?? "", draft.get("next") ?? ""];
  if (!TOKEN.test(token) || !(await identifyToken(visit, token))) return showSignIn(visit, next, true);
  await beginSession(visit, token);
  const isOwnPage = next.startsWith(`${server.basePath}/`) && /^\/(?![/\\])[!-~]*$/.test(next);
  return http.redirect(isOwnPage ? next : linkTo(visit), 303);
}

export async function signOut(visit: Visit): Promise<Response> {
  await endSession(visit);
  return visit.http.redirect(linkTo(visit), 303);
}
