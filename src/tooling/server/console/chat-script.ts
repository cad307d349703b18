// The chat page's script. The server holds the history, so after each stream the page simply loads it again.

export const CHAT_SCRIPT = `
const [list, form, waiting, fault, stop] = ["messages", "say", "waiting", "fault", "stop"].map((id) => document.getElementById(id));
const { api, chat } = form.dataset;
const address = api + "/" + encodeURIComponent(chat);
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
let [open, changes, shown] = [0, 0];

function addBubble(role, text, id = "") {
  const item = make("li", { className: role });
  item.dataset.message = id;
  item.append(make("small", { textContent: role === "user" ? "You" : "Assistant" }), make("p", { className: "words", textContent: text }));
  return list.appendChild(item);
}

function addApproval({ type, input, state, approval }, id) {
  const verdict = { "output-available": " Approved.", "output-denied": " Declined." }[state];
  const item = addBubble("assistant", "Allow " + type.slice(5) + " with " + JSON.stringify(input) + "?" + (verdict ?? ""), id);
  if (verdict) return;
  const row = item.appendChild(make("div", { className: "row" }));
  for (const [textContent, approved] of [["Approve", true], ["Decline", false]]) {
    const parts = [{ type, toolCallId: approval.id, state: "approval-responded", approval: { ...approval, approved } }];
    row.append(make("button", { textContent, onclick: () => (row.remove(), send({ id, role: "assistant", parts })) }));
  }
}

async function ask(url, options) {
  const response = await fetch(url, options);
  if (!response.ok) throw new Error((await response.json()).message);
  return response;
}

async function load() {
  const before = changes;
  const text = await (await ask(address)).text();
  if (open > 0 || changes !== before || text === shown) return;
  shown = text;
  list.replaceChildren();
  waiting.textContent = "";
  for (const { id, role, parts } of JSON.parse(text).messages)
    for (const part of parts) {
      if (part.type === "text") addBubble(role, part.text, id);
      else if (part.type === "data-waiting") waiting.textContent = "Waiting for " + part.data.for + ". This page will follow.";
      else addApproval(part, id);
    }
}

async function show({ body }, isReplay) {
  const bubbles = new Map();
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  [open, changes, shown, stop.hidden, waiting.textContent] = [open + 1, changes + 1, undefined, false, ""];
  try {
    for (let rest = "", messageId, read; !(read = await reader.read()).done; ) {
      const lines = (rest + read.value).split("\\n");
      rest = lines.pop();
      for (const chunk of lines.filter((line) => line.startsWith("data: {")).map((line) => JSON.parse(line.slice(6)))) {
        if (chunk.type === "error") fault.textContent = chunk.errorText;
        if (chunk.type === "start") messageId = chunk.messageId;
        if (chunk.type === "start" && isReplay) for (const item of [...list.children]) if (item.dataset.message === messageId) item.remove();
        if (chunk.type === "text-start") bubbles.set(chunk.id, addBubble("assistant", "", messageId).lastChild);
        if (chunk.type === "text-delta") bubbles.get(chunk.id).append(chunk.delta);
      }
      form.scrollIntoView({ block: "nearest" });
    }
  } finally {
    stop.hidden = --open === 0;
  }
  await load();
}

async function send(message) {
  [changes, shown, fault.textContent] = [changes + 1, undefined, ""];
  let response;
  try {
    response = await ask(api, { method: "POST", body: JSON.stringify({ id: chat, message }) });
    await show(response);
  } catch (error) {
    fault.textContent = error.message;
    if (!response && message.role === "user") form.text.value ||= message.parts[0].text;
  }
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  const text = form.text.value;
  form.reset();
  addBubble("user", text);
  send({ id: crypto.getRandomValues(new Uint32Array(2)).join("-"), role: "user", parts: [{ type: "text", text }] });
});
stop.onclick = () => ask(address + "/stop", { method: "POST" }).catch((error) => (fault.textContent = error.message));

// A reply may begin elsewhere: in another tab, or when someone approves a call.
for (;; await new Promise((wake) => setTimeout(wake, 2000))) {
  if (open > 0 || (document.hidden && shown)) continue;
  try {
    const before = changes;
    await load();
    const response = await ask(address + "/stream");
    if (response.status === 200) await (changes === before ? show(response, true) : response.body.cancel());
    document.getElementById("connection").textContent = "";
  } catch {
    document.getElementById("connection").textContent = "Out of date. Reconnecting…";
  }
}
`;
