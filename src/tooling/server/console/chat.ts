// A page on which to talk to a workflow. It uses the routes that an app's own page would.

import { randomUUID } from "node:crypto";
import { html } from "../../insight/report/html.js";
import { findChatOptions } from "../chat/routes.js";
import { type Call, getParam, linkTo, type Route } from "../route.js";
import { linkToAsset, renderButtonLink, renderMain, showPage } from "./page.js";

function showChats(call: Call): Response {
  const cards = [...call.server.chats.keys()].map(
    (name) =>
      html`<section><h2>${name}</h2><div class="row">${renderButtonLink(`Talk to ${name}`, linkTo(call, "chats", name))}</div></section>`,
  );
  const heading = { title: "Chats", about: "Talk to a workflow, as its customer would." };
  return showPage(call, {
    title: "Chats",
    section: "chats",
    body: renderMain(heading, html`<div class="cards">${cards}</div>`),
  });
}

function showChat(call: Call): Response {
  const [name, id] = [getParam(call, "workflow"), getParam(call, "id")];
  findChatOptions(call, name);
  if (!id) return call.http.redirect(linkTo(call, "chats", name, randomUUID().slice(0, 8)), 303);
  const actions = renderButtonLink("New chat", linkTo(call, "chats", name));
  const body = renderMain(
    { title: name, up: ["Chats", linkTo(call, "chats")], actions, narrow: true },
    html`<section><div role="log" aria-label="Messages"><ol id="messages" class="chat"></ol></div>
      <p id="waiting" class="hint" role="status"></p><p id="fault" class="fault" role="alert"></p>
      <form id="say" data-api="${linkTo(call, "api", "chats", name)}" data-chat="${id}">
      <textarea name="text" aria-label="Your message" placeholder="Write a message" required autofocus></textarea>
      <div class="row"><button class="primary">Send</button><button id="stop" type="button" hidden>Stop</button></div></form>
      <noscript>This page needs JavaScript.</noscript></section><script type="module" src="${linkToAsset(call, "chat.js")}"></script>`,
  );
  return showPage(call, { title: name, section: "chats", body });
}

export const CHAT_PAGES: readonly Route[] = [
  { method: "GET", path: "/chats", who: "user", handle: showChats },
  { method: "GET", path: "/chats/:workflow", who: "user", handle: showChat },
  { method: "GET", path: "/chats/:workflow/:id", who: "user", handle: showChat },
];
