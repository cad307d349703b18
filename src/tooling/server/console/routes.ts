// The table of the console's routes. A page with a form takes that form's post at its own address.
import type { Call, Route } from "../route.js";
import { ACTION_ROUTES } from "./actions.js";
import { showInbox } from "./inbox.js";
import { sendAsset } from "./page.js";
import { sendShownFile } from "./question.js";
import { goToNext } from "./queue.js";
import { showRun, showRuns } from "./runs.js";
import { offerSignIn, signIn, signOut } from "./sign-in.js";
import { showWorkflow, showWorkflows } from "./workflows.js";

const page = (path: string, who: "user" | "operator", handle: (call: Call) => Promise<Response>): Route => ({
  method: "GET",
  path,
  who,
  handle,
});

export const CONSOLE_ROUTES: readonly Route[] = [
  { method: "GET", path: "/assets/:name", who: "public", handle: sendAsset },
  { method: "GET", path: "/sign-in", who: "public", handle: offerSignIn },
  { method: "POST", path: "/sign-in", who: "public", handle: signIn },
  { method: "POST", path: "/sign-out", who: "public", handle: signOut },
  page("/", "user", showInbox),
  page("/inbox", "user", showInbox),
  page("/inbox/next", "user", goToNext),
  page("/inbox/:id/:question/files/:index", "user", sendShownFile),
  page("/runs", "operator", showRuns),
  page("/runs/:id", "operator", showRun),
  page("/workflows", "operator", showWorkflows),
  page("/workflows/:name", "operator", showWorkflow),
  ...ACTION_ROUTES,
];
