// Posts each question and failure to a Slack channel, with a link to its page in the console:
//   CHAT_WEBHOOK_URL=https://hooks.slack.com/services/… npx baton serve --notify examples/notify.ts
import type { Notice } from "langgraph-baton";

/** Slack takes 3,000 characters in a section. */
const LONGEST_TEXT = 2000;

export async function notify({ runId, workflow, question, error }: Notice): Promise<void> {
  const { CHAT_WEBHOOK_URL, CONSOLE_URL = "http://127.0.0.1:4100" } = process.env;
  if (!CHAT_WEBHOOK_URL) throw new Error("Set CHAT_WEBHOOK_URL to the channel's incoming webhook.");
  const path = question ? ["inbox", runId, question.id] : ["runs", runId];
  const link = [CONSOLE_URL.replace(/\/$/, ""), ...path.map(encodeURIComponent)].join("/");
  const words = question ? `${workflow} asks: ${question.question}` : `${workflow} failed: ${error.message}`;
  const message = {
    text: question ? "A question is waiting." : "A run has failed.",
    blocks: [
      // The words may quote a customer. As plain text, they can neither call the channel nor hide a link.
      { type: "section", text: { type: "plain_text", text: words.slice(0, LONGEST_TEXT), emoji: false } },
      { type: "section", text: { type: "mrkdwn", text: `<${link}|Open it in the console>` } },
    ],
  };
  const response = await fetch(CHAT_WEBHOOK_URL, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify(message),
    signal: AbortSignal.timeout(10_000),
  });
  // The worker then tries again.
  if (!response.ok) throw new Error(`The webhook answered ${response.status}.`);
}
