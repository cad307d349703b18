// The console's stylesheet, script and icon. They are text in modules, so a bundler needs to know nothing of them.
import { createHash } from "node:crypto";
import { Refusal } from "../refusal.js";
import { getParam, linkTo, type Visit } from "../route.js";
import { SCRIPT } from "./script.js";
import { CONSOLE_STYLES } from "./styles.js";

const ICON = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 32 32"><rect width="32" height="32" rx="8" fill="#2456c9"/>
<path d="M10 22 22 10" stroke="#fff" stroke-width="6" stroke-linecap="round"/><path d="m14 12 6 6" stroke="#2456c9" stroke-width="1.6"/></svg>`;

const ASSETS = new Map([
  ["console.css", { type: "text/css", text: CONSOLE_STYLES }],
  ["console.js", { type: "text/javascript", text: SCRIPT }],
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
