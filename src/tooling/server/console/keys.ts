// The keys by which a queue is worked. A key chooses, opens or moves, and only Enter sends.
import { type Html, html } from "../../insight/report/html.js";

/** Single keys get in the way of speech input and some screen readers, so they can be turned off. */
export function renderKeys(keys: [key: string, does: string][]): Html {
  return html`<p class="keys"><label><input type="checkbox" id="keys" checked> Use keys</label>
    ${keys.map(([key, does]) => html`<span><kbd>${key}</kbd> ${does}</span> `)}</p>`;
}

export const KEY_STYLES = `
.keys,.keys label{display:flex;flex-wrap:wrap;align-items:center;gap:6px}.keys{gap:6px 16px;color:var(--soft);font-size:13px}
kbd{padding:0 5px;border:1px solid var(--edge);border-radius:4px;font:11.5px/16px var(--mono)}
@media (scripting:none),(max-width:560px){.keys{display:none}}
@media (scripting:enabled) and (min-width:561px){body:has(#keys:checked) label[data-key]::after{content:attr(data-key)/"";
padding:0 5px;border:1px solid var(--edge);border-radius:4px;font:11.5px/16px var(--mono);color:var(--soft)}}
`;

/** A key or a click that was meant for the last question must not land on this one. So it has to be in sight for a moment first. */
export const KEY_SCRIPT = `
const keys = document.getElementById("keys");
const isQuestion = !!document.getElementById("answer");
const held = isQuestion && hasReceipt ? [...document.querySelectorAll("main button, main [type=submit]")] : [];
let sighting;
function setSeen(isSeen) {
  document.body.toggleAttribute("data-seen", isSeen);
  for (const button of held) button.disabled = !isSeen;
}
function awaitSight() {
  clearTimeout(sighting);
  setSeen(!isQuestion);
  if (!document.hidden) sighting = setTimeout(setSeen, 400, true);
}
awaitSight();
addEventListener("pageshow", ({ persisted }) => persisted && awaitSight());
document.addEventListener("visibilitychange", awaitSight);
addEventListener("submit", (event) => {
  if (!held[0]?.disabled) return;
  event.preventDefault();
  event.stopPropagation();
}, true);

if (keys) store(() => (keys.checked = !localStorage.batonNoKeys));
keys?.addEventListener("change", () => store(() => (localStorage.batonNoKeys = keys.checked ? "" : "1")));

function moveInList(by) {
  const rows = [...document.querySelectorAll(".inbox li:not(.gone) a, .inbox a:focus")];
  rows[Math.max(0, rows.indexOf(document.activeElement) + by)]?.focus();
}

function pressKey(marked) {
  if (marked.matches("summary")) {
    marked.parentElement.open = true;
    return marked.parentElement.querySelector(".field :is(input:not([type=hidden]), textarea, select)")?.focus();
  }
  (marked.control ?? marked).focus();
  if (!marked.matches("button")) marked.click();
}

addEventListener("keydown", (event) => {
  const { key, target, repeat } = event;
  if (isQuestion && repeat && key === "Enter" && !event.shiftKey) {
    event.preventDefault();
    return event.stopPropagation();
  }
  if (!keys?.checked || event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (target.matches("textarea, select, input:not([type=radio], [type=checkbox])")) return key === "Escape" && target.blur();
  if (!isQuestion && (key === "j" || key === "k")) return moveInList(key === "j" ? 1 : -1);
  const marked = [...document.querySelectorAll("[data-key]")].find(({ dataset }) => dataset.key === key?.toLowerCase());
  if (!marked || repeat || !("seen" in document.body.dataset)) return;
  event.preventDefault();
  pressKey(marked);
}, true);
`;
