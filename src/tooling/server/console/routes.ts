// The table of the console's routes. A page with a form takes that form's post at its own address.
import type { Call, Route } from "../route.js";
import { cancelRun, resumeRun, rollBackRun, showRerun, showSend, showStart } from "./actions.js";
import { askToCancel, askToRollBack } from "./confirm.js";
import { showInbox } from "./inbox.js";
import { sendAsset } from "./page.js";
import { sendShownFile, showQuestion } from "./question.js";
import { showRun, showRuns } from "./runs.js";
import { signIn, signOut } from "./sign-in.js";
import { showWorkflow, showWorkflows } from "./workflows.js";

type Handle = (call: Call) => Promise<Response>;

function page(path: string, who: "user" | "operator", get: Handle, post?: Handle): Route[] {
  const route: Route = { method: "GET", path, who, handle: get };
  return post ? [route, { method: "POST", path, who, handle: post }] : [route];
}

export const CONSOLE_ROUTES: readonly Route[] = [
  { method: "GET", path: "/assets/:name", who: "public", handle: sendAsset },
  { method: "POST", path: "/sign-in", who: "public", handle: signIn },
  { method: "POST", path: "/sign-out", who: "public", handle: signOut },
  ...page("/", "user", showInbox),
  ...page("/inbox", "user", showInbox),
  ...page("/inbox/:id/:question", "user", showQuestion, showQuestion),
  ...page("/inbox/:id/:question/files/:index", "user", sendShownFile),
  ...page("/runs", "operator", showRuns),
  ...page("/runs/:id", "operator", showRun),
  { method: "POST", path: "/runs/:id/resume", who: "operator", handle: resumeRun },
  ...page("/runs/:id/rerun", "operator", showRerun, showRerun),
  ...page("/runs/:id/events/:name", "operator", showSend, showSend),
  ...page("/runs/:id/cancel", "operator", askToCancel, cancelRun),
  ...page("/runs/:id/rollback", "operator", askToRollBack, rollBackRun),
  ...page("/workflows", "operator", showWorkflows),
  ...page("/workflows/:name", "operator", showWorkflow),
  ...page("/workflows/:name/start", "operator", showStart, showStart),
];
