// The installed Chromium. Without one, browser tests are skipped, except in CI.
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";

const NAMES = ["chromium", "chromium-browser", "google-chrome"];
const onPath = (process.env.PATH ?? "").split(delimiter).flatMap((dir) => NAMES.map((name) => join(dir, name)));
const executablePath = process.env.CHROMIUM_PATH ?? onPath.find(existsSync);

export const lacksBrowser = !executablePath && !process.env.CI;
if (lacksBrowser) console.warn("Skipping the browser tests: install Chromium, or set CHROMIUM_PATH.");

export function launchBrowser() {
  if (!executablePath) throw new Error("These tests need Chromium: install it, or set CHROMIUM_PATH.");
  const args = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"];
  return chromium.launch({ executablePath, args });
}
