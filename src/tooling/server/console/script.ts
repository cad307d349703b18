// All the script that the console has. Every page works without it, short of keys, updating by itself and keeping a draft.
import { KEY_SCRIPT } from "./keys.js";

/** The server's refusal of a body would lose what was typed, so a file that is too large is caught here. */
const CHECK_SIZE = `
function isTooLarge(form) {
  const chosen = [...form.querySelectorAll("[type=file]")].filter(({ files }) => files.length > 0);
  for (const { parentElement } of chosen) parentElement.querySelector("[type=hidden]")?.remove();
  const bytes = [...new FormData(form).values()].reduce((sum, part) => sum + (part.size ?? part.length), 0);
  const { limit } = document.body.dataset;
  chosen[0]?.setCustomValidity(bytes > limit ? "A form holds at most " + limit / 1e6 + " MB. Choose a smaller file." : "");
  return chosen[0]?.reportValidity() === false;
}
`;

/** Shows that a form is on its way. A double click sends it once, and a send that hangs can be made again. */
const SEND = `
let sentAt = -Infinity;
function release() {
  sentAt = -Infinity;
  for (const form of document.forms) form.ariaBusy = null;
  for (const button of document.querySelectorAll(".busy")) button.classList.remove("busy");
}
addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (event.timeStamp - sentAt < 1000 || isTooLarge(event.target)) return event.preventDefault();
  sentAt = event.timeStamp;
  event.target.ariaBusy = "true";
  event.submitter?.classList.add("busy");
});
addEventListener("pageshow", release);
window.navigation?.addEventListener("navigateerror", release);
addEventListener("keydown", (event) => {
  const { key, shiftKey, isComposing, target } = event;
  const isOneLine = target.matches("textarea:not(.json)") && !target.value.includes("\\n");
  if (key !== "Enter" || shiftKey || isComposing || !isOneLine) return;
  event.preventDefault();
  target.form.requestSubmit();
});
`;

/** Keeps what was typed, for this tab and this user, until the server has taken it or the user signs out. */
const KEEP_DRAFTS = `
const place = "baton " + document.body.dataset.user + location.pathname;
const drafts = [...document.querySelectorAll("form[id$=-form]")];
const listInputs = (form) => [...form.querySelectorAll("[name]:not(button, [type=file], [data-fresh])")];

// A browser may deny storage, or have no room in it.
function store(act) {
  try {
    act(sessionStorage);
  } catch {}
}

function forget(start) {
  store((kept) => Object.keys(kept).forEach((key) => key.startsWith(start) && kept.removeItem(key)));
}

function save(form) {
  form.dataset.changed = "";
  const lists = [...form.querySelectorAll(".list:not(.list .list)")].map(({ id, innerHTML }) => [id, innerHTML]);
  const texts = listInputs(form).filter(({ type, checked }) => checked || !["radio", "checkbox"].includes(type));
  const draft = { lists, texts: texts.map(({ name, value }) => [name, value]) };
  store((kept) => kept.setItem(place + " " + form.id, JSON.stringify(draft)));
}

function restore(form, { lists, texts }) {
  for (const [id, markup] of lists) document.getElementById(id).innerHTML = markup;
  const typed = new Map(texts);
  for (const input of listInputs(form)) {
    if (["radio", "checkbox"].includes(input.type)) input.checked = typed.get(input.name) === input.value;
    else if (typed.has(input.name)) input.value = typed.get(input.name);
  }
  form.dataset.changed = "";
  form.closest("details")?.setAttribute("open", "");
}

store((kept) => {
  const [{ redirectCount }] = performance.getEntriesByType("navigation");
  if (kept.batonSent && redirectCount > 0 && "admitted" in document.body.dataset) forget(kept.batonSent + " ");
  kept.removeItem("batonSent");
});
for (const form of drafts) {
  const key = place + " " + form.id;
  if (!("posted" in form.dataset)) store((kept) => kept[key] && restore(form, JSON.parse(kept[key])));
  else if ("changed" in form.dataset) save(form);
  else forget(key);
  form.addEventListener("input", ({ target }) => {
    delete target.dataset.fresh;
    save(form);
  });
}
addEventListener("submit", ({ target }) => {
  if (target.id === "sign-out") forget("baton ");
  else if (drafts.includes(target)) store((kept) => kept.setItem("batonSent", place));
});
// An edit that will be sent stays in sight.
addEventListener("click", (event) => {
  if (event.target.closest("[open]:has(#edit-form[data-changed]) > summary")) event.preventDefault();
});
`;

/** A receipt is shown once: neither Back nor a reload brings it again. A live page still follows the call that it tells of. */
const FORGET_RECEIPT = `
let address = location.href;
const plain = new URL(address);
const hasReceipt = plain.searchParams.has("answered");
if (hasReceipt && !location.pathname.endsWith("/inbox/next")) {
  for (const name of ["answered", "run"]) plain.searchParams.delete(name);
  history.replaceState(null, "", plain);
  addEventListener("pagehide", () => {
    address = location.href;
    document.getElementById("receipt")?.remove();
  });
}
`;

/** Changes only what a newer page has changed, so that what is open, typed, selected or focused stays so. */
const KEEP_LIVE = `
const page = document.getElementById("page");
const connection = document.getElementById("connection");
const USERS_OWN = ["open", "aria-busy"];

function identify(node) {
  if (!node.tagName) return node.nodeName;
  const lead = node.matches("li, tr, details") ? node.querySelector(".name, a") : undefined;
  const kind = node.matches("div, p") ? node.classList[0] : node.getAttribute("href");
  return [node.tagName, node.id, kind, lead?.matches(".name") ? lead.textContent : lead?.getAttribute("href")].join();
}

// A row of the inbox keeps its place, so that a click never lands on its neighbour.
function patchQueue(list, pairs, gone) {
  for (const row of gone) Object.assign(row, { className: "gone", title: "This no longer waits for you." });
  for (const [own, row] of pairs) own ? patch(own, row) : list.append(row);
}

function patch(shown, next) {
  if (shown.isEqualNode(next)) return;
  if (!shown.tagName) return void (shown.data = next.data);
  for (const name of new Set([...shown.getAttributeNames(), ...next.getAttributeNames()])) {
    if (USERS_OWN.includes(name) || shown.getAttribute(name) === next.getAttribute(name)) continue;
    if (next.hasAttribute(name)) shown.setAttribute(name, next.getAttribute(name));
    else shown.removeAttribute(name);
  }
  const spare = new Map();
  for (const child of [...shown.childNodes].reverse()) {
    const key = identify(child);
    if (!spare.get(key)?.push(child)) spare.set(key, [child]);
  }
  const pairs = [...next.childNodes].map((child) => [spare.get(identify(child))?.pop(), child]);
  if (shown.matches(".inbox")) return patchQueue(shown, pairs, [...spare.values()].flat());
  for (const gone of [...spare.values()].flat()) gone.remove();
  let at = shown.firstChild;
  for (const [own, child] of pairs) {
    if (own) patch(own, child);
    if (own === at) at = at.nextSibling;
    else shown.insertBefore(own ?? child, at);
  }
}

async function refresh() {
  const response = await fetch(address, { headers: { "baton-version": page.dataset.version } });
  if ([401, 403, 404].includes(response.status)) return location.reload();
  if (response.redirected) return location.replace(response.url);
  if (!response.ok) throw new Error(response.statusText);
  if (response.status === 204) return;
  const next = new DOMParser().parseFromString(await response.text(), "text/html").getElementById("page");
  const anchor = page.querySelector(":is(a, button, summary, tr):hover") ?? page.querySelector(":focus");
  const top = anchor?.getBoundingClientRect().top;
  patch(page, next);
  if (anchor?.isConnected && top > 0 && top < innerHeight) scrollBy(0, anchor.getBoundingClientRect().top - top);
}

for (let took = 0; page.dataset.version; ) {
  const isMoving = page.querySelector(".badge.running, .badge.queued");
  await new Promise((wake) => setTimeout(wake, Math.max(isMoving ? 700 : 2000, took * 3)));
  if (document.hidden) continue;
  const began = performance.now();
  connection.textContent = await refresh().then(() => "", () => "Out of date. Reconnecting…");
  took = Math.min(performance.now() - began, 10000);
}
`;

export const SCRIPT: string = CHECK_SIZE + SEND + KEEP_DRAFTS + FORGET_RECEIPT + KEY_SCRIPT + KEEP_LIVE;
