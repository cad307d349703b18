// What every page of the console shares.

import { createHash } from "node:crypto";
import type { ContentfulStatusCode } from "hono/utils/http-status";
import { capitalise, formatTime } from "../../../core/text/wording.js";
import type { CallOptions } from "../../../durable/execution/own-run.js";
import { type Content, type Html, html } from "../../insight/report/html.js";
import { Refusal, toRefusal } from "../refusal.js";
import { type Call, getParam, linkTo, type Visit } from "../route.js";
import { isOperator, takesTokens } from "../users.js";
import { CHAT_SCRIPT } from "./chat-script.js";
import { SCRIPT } from "./script.js";
import { CONSOLE_STYLES } from "./styles.js";

export interface Page {
  title: string;
  section?: "inbox" | "chats" | "runs" | "workflows";
  body: Content;
  status?: ContentfulStatusCode;
  /** The browser asks for the page again and again. Text is its version, where that is known without drawing it. */
  live?: true | string;
}

/** How long a form waits for its run to pause, once the run is under way. */
const PATIENCE_MS = 1000;

function renderBar(visit: Visit, current: Page["section"]): Html {
  const { user, server } = visit;
  const sections = user
    ? ["inbox", ...(server.chats.size > 0 ? ["chats"] : []), ...(isOperator(user) ? ["runs", "workflows"] : [])]
    : [];
  const tabs = sections.map(
    (name) =>
      html`<a href="${linkTo(visit, name)}"${name === current && html` aria-current="page"`}>${capitalise(name)}</a>`,
  );
  const signOut = html`<form id="sign-out" method="post" action="${linkTo(visit, "sign-out")}"><button class="small">Sign out</button></form>`;
  return html`<nav class="bar" aria-label="Console"><a class="skip" href="#main">Skip to the content</a>
    <a class="logo" href="${linkTo(visit)}"><img src="${linkToAsset(visit, "icon.svg")}" alt="" width="22" height="22">Baton</a>
    <div class="tabs">${tabs}</div><p id="connection" role="status"></p>
    ${user && html`<p class="who">${user.name} <small>${user.tenant}</small></p>`}${user && takesTokens(server.authenticate) && signOut}</nav>`;
}

/** The reply to a browser that already shows this version. */
export function skipIfShown({ http }: Visit, version: string | undefined): Response | undefined {
  return version && http.req.header("baton-version") === version ? http.body(null, 204) : undefined;
}

export function showPage(visit: Visit, { title, section, body, status = 200, live }: Page): Response {
  const { user } = visit;
  const content = html`${body}`;
  const version = live === true ? createHash("sha256").update(content.markup).digest("hex") : live;
  const page = html`<!doctype html><html lang="en"><head><meta charset="utf-8">
    <meta name="viewport" content="width=device-width, initial-scale=1"><title>${title} · Baton</title>
    <link rel="icon" href="${linkToAsset(visit, "icon.svg")}"><link rel="stylesheet" href="${linkToAsset(visit, "console.css")}">
    <script type="module" src="${linkToAsset(visit, "console.js")}"></script></head><body data-limit="${visit.server.maxBodyBytes}"${user && status < 400 && html` data-admitted`} data-user="${user && JSON.stringify([user.tenant, user.name])}">
    ${renderBar(visit, section)}<div id="page"${version && html` data-version="${version}"`}>${content}</div></body></html>`;
  return skipIfShown(visit, version) ?? visit.http.html(page.markup, status);
}

export interface Heading {
  title: Content;
  /** The page above this one. */
  up?: [text: string, address: string];
  about?: Content;
  actions?: Content;
  /** For a page that is one column of text or one form. */
  narrow?: boolean;
}

export function renderMain({ title, up, about, actions, narrow }: Heading, ...content: Content[]): Html {
  return html`<main id="main" class="${narrow ? "sheet narrow" : "sheet"}"><div class="heading"><div>
    ${up && html`<a class="up" href="${up[1]}">${up[0]}</a>`}<h1>${title}</h1>${about && html`<p class="facts">${about}</p>`}</div>
    ${actions && html`<div class="row">${actions}</div>`}</div>${content}</main>`;
}

export function renderEmpty(title: string, text: Content): Html {
  return html`<div class="empty"><h2>${title}</h2><p>${text}</p></div>`;
}

export function renderButtonLink(text: Content, address: string, tone = ""): Html {
  return html`<a class="button ${tone}" href="${address}">${text}</a>`;
}

const RELATIVE = new Intl.RelativeTimeFormat("en");

/** "5 minutes ago" or "in 2 days", with the exact time a hover away. */
export function renderAge(iso: string, now: number): Html {
  const minutes = (Date.parse(iso) - now) / 60_000;
  const span = Math.abs(minutes);
  const [unit, size] =
    span < 90 ? (["minute", 1] as const) : span < 36 * 60 ? (["hour", 60] as const) : (["day", 1440] as const);
  const soon = minutes > 0 ? "in under a minute" : "just now";
  const words = span < 1 ? soon : RELATIVE.format(Math.round(minutes / size), unit);
  return html`<time datetime="${iso}" title="${formatTime(iso)}">${words}</time>`;
}

export function renderPager(
  { http }: Visit,
  cursor: string | undefined,
  first: string,
  next: string,
  previous?: [text: string, cursor: string | undefined],
): Content {
  const linkWith = (value: string | undefined): string => {
    const query = new URL(http.req.url).searchParams;
    for (const name of ["cursor", "answered", "run"]) query.delete(name);
    if (value) query.set("cursor", value);
    return `?${query}`;
  };
  const isLater = !!http.req.query("cursor");
  if (!cursor && !isLater) return false;
  return html`<div class="row pager">${isLater && [renderButtonLink(first, linkWith(undefined)), previous && renderButtonLink(previous[0], linkWith(previous[1]))]}${cursor && renderButtonLink(next, linkWith(cursor))}</div>`;
}

/** Waits until a call has ended, or its run is stored and under way. The run then goes on here, and its page follows it. */
export function begin(act: (options: CallOptions) => Promise<unknown>): Promise<unknown> {
  return new Promise((resolve, reject) => {
    let isUnderWay = false;
    const onEvent = (): void => {
      if (!isUnderWay) setTimeout(resolve, PATIENCE_MS).unref();
      isUnderWay = true;
    };
    // A failure that comes too late for the page still reaches the log.
    act({ onEvent }).then(resolve, (error: unknown) => reject(toRefusal(error)));
  });
}

export function redirectToRun(call: Call, id: string): Response {
  return call.http.redirect(linkTo(call, "runs", id), 303);
}

// The console's stylesheet, script and icon. They are text in modules, so a bundler needs to know nothing of them.

const ICON = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 32 32"><rect width="32" height="32" rx="8" fill="#2456c9"/>
<path d="M10 22 22 10" stroke="#fff" stroke-width="6" stroke-linecap="round"/><path d="m14 12 6 6" stroke="#2456c9" stroke-width="1.6"/></svg>`;

const ASSETS = new Map([
  ["console.css", { type: "text/css", text: CONSOLE_STYLES }],
  ["console.js", { type: "text/javascript", text: SCRIPT }],
  ["chat.js", { type: "text/javascript", text: CHAT_SCRIPT }],
  ["icon.svg", { type: "image/svg+xml", text: ICON }],
]);
const VERSION = createHash("sha256")
  .update(JSON.stringify([...ASSETS]))
  .digest("hex")
  .slice(0, 12);

export function linkToAsset(visit: Visit, name: string): string {
  return `${linkTo(visit, "assets", name)}?v=${VERSION}`;
}

export function sendAsset(visit: Visit): Response {
  const asset = ASSETS.get(getParam(visit, "name"));
  if (!asset) throw new Refusal("no_route", "The console has no such file.");
  const headers = { "content-type": `${asset.type}; charset=utf-8`, "cache-control": "max-age=31536000, immutable" };
  return visit.http.body(asset.text, 200, headers);
}
