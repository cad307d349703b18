// All the script that the console has. Every page works without it, short of updating by itself.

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

/** Shows that a form is on its way, and sends it once. */
const SUBMIT_ONCE = `
addEventListener("submit", (event) => {
  if (event.target.ariaBusy) return event.preventDefault();
  if (event.target.method !== "post") return;
  if (isTooLarge(event.target)) return event.preventDefault();
  event.target.ariaBusy = "true";
  event.submitter?.classList.add("busy");
});
addEventListener("pageshow", () => {
  for (const form of document.forms) form.ariaBusy = null;
  for (const button of document.querySelectorAll(".busy")) button.classList.remove("busy");
});
`;

/** Puts a newer page in place of the shown one, keeping what is open, scrolled and focused. */
const KEEP_LIVE = `
const page = document.getElementById("page");
const connection = document.getElementById("connection");

function listParts() {
  const counts = new Map();
  return new Map([...page.querySelectorAll("details, summary, a, button, input, select, .scroll, nav")].map((part) => {
    const kind = [part.parentElement.closest("[id]").id, part.id, part.tagName, part.getAttribute("href")].join();
    counts.set(kind, (counts.get(kind) ?? 0) + 1);
    return [kind + counts.get(kind), part];
  }));
}

function swap(next) {
  const before = [...listParts()].map(([key, part]) => [key, part.open, part.scrollLeft, part.scrollTop, part === document.activeElement]);
  page.replaceChildren(...next.childNodes);
  page.dataset.version = next.dataset.version;
  const after = listParts();
  for (const [key, open, left, top, focused] of before) {
    const part = after.get(key);
    if (part && open !== undefined) part.open = open;
    if (left || top) part?.scrollTo(left, top);
    if (focused) part?.focus({ preventScroll: true });
  }
}

const isInUse = () =>
  page.querySelector("form[aria-busy], form[data-typed], input:focus, select:focus") || String(getSelection());

async function refresh() {
  const response = await fetch(location.href, { headers: { "baton-version": page.dataset.version } });
  if ([401, 403, 404].includes(response.status)) return location.reload();
  if (!response.ok) throw new Error(response.statusText);
  if (response.status === 204) return;
  const next = new DOMParser().parseFromString(await response.text(), "text/html").getElementById("page");
  if (!isInUse()) swap(next);
}

addEventListener("input", ({ target }) => target.form?.setAttribute("data-typed", ""));
for (let took = 0; page.dataset.version; ) {
  const isMoving = page.querySelector(".badge.running, .badge.queued");
  await new Promise((wake) => setTimeout(wake, Math.max(isMoving ? 700 : 2000, took * 3)));
  if (document.hidden || isInUse()) continue;
  const began = performance.now();
  connection.textContent = await refresh().then(() => "", () => "Out of date. Reconnecting…");
  took = Math.min(performance.now() - began, 10000);
}
`;

export const SCRIPT: string = CHECK_SIZE + SUBMIT_ONCE + KEEP_LIVE;
