// The real LangGraph dev server, on a free loopback port, with its files in a folder of its own.
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join, relative, resolve } from "node:path";
import { afterAll, beforeAll, vi } from "vitest";
import { root } from "./files.js";

async function freePort() {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address();
  await new Promise((closed) => probe.close(closed));
  return port;
}

function clientOf(server, headers) {
  const send = async (method, path, body?) => {
    const init = {
      method,
      headers: { ...(body && { "content-type": "application/json" }), ...headers },
      body: JSON.stringify(body),
    };
    const response = await fetch(server.url + path, init);
    const text = await response.text();
    server.replies.push(text);
    return { status: response.status, text };
  };
  const json = async (method, path, body?) => {
    const { status, text } = await send(method, path, body);
    if (status !== 200 || text.trim() === "") throw new Error(`${method} ${path} gave ${status}: "${text}"`);
    return JSON.parse(text);
  };
  const thread = async (graph) => {
    const { thread_id: id } = await json("POST", "/threads", {});
    const path = `/threads/${id}`;
    const state = () => json("GET", `${path}/state?subgraphs=true`);
    /** Runs as Studio does, and gives the events, the last values, the open questions and any error. */
    const stream = async (body) => {
      const { status, text } = await send("POST", `${path}/runs/stream`, { assistant_id: graph, ...body });
      const events = [...text.matchAll(/^event: (.*)\ndata: (.*)$/gm)].map(([, event, data]) => ({
        event,
        data: JSON.parse(data),
      }));
      if (events.at(-1)?.event !== "end") throw new Error(`The stream broke off, with status ${status}: ${text}`);
      const { values, tasks } = await state();
      const questions = tasks.flatMap((task) => (task.result ? [] : task.interrupts));
      return { events, values, questions, error: events.find(({ event }) => event === "error")?.data };
    };
    return {
      id,
      path,
      state,
      stream,
      start: (input, more?) => stream({ input, ...more }),
      answer: (resume, more?) => stream({ command: { resume }, ...more }),
    };
  };
  return { send, json, thread };
}

/** Serves a langgraph.json, whose paths are taken from the repository's root, to the tests of one file. */
export function devServer(config, { dotEnv = undefined } = {}) {
  const server = { url: "", log: "", replies: [] };
  let dir = "";
  let child: ChildProcess;

  beforeAll(async () => {
    dir = realpathSync(mkdtempSync(join(tmpdir(), "baton-studio-")));
    const moved = (spec) => relative(dir, resolve(root, spec.path ?? spec));
    const graphs = Object.fromEntries(Object.entries(config.graphs).map(([id, spec]) => [id, moved(spec)]));
    const auth = config.auth && { ...config.auth, path: moved(config.auth) };
    writeFileSync(
      join(dir, "langgraph.json"),
      JSON.stringify({ node_version: "20", env: ".env", ...config, graphs, auth }),
    );
    if (dotEnv) writeFileSync(join(dir, ".env"), dotEnv);

    const port = await freePort();
    const cli = realpathSync(join(root, "node_modules/@langchain/langgraph-cli/dist/cli/cli.mjs"));
    const flags = ["--no-browser", "--no-reload", "--host", "127.0.0.1", "--port", String(port), "--config", dir];
    // In a process group of its own, so that the processes it starts end with it.
    child = spawn(process.execPath, [cli, "dev", ...flags], {
      cwd: root,
      detached: true,
      stdio: ["ignore", "pipe", "pipe"],
    });
    for (const output of [child.stdout, child.stderr]) output.on("data", (text) => (server.log += text));
    server.url = `http://127.0.0.1:${port}`;
    const started = () => server.log.includes("Server running at");
    await vi
      .waitUntil(() => started() || /^Node\.js v|error\S*:/m.test(server.log), { timeout: 110_000 })
      .catch(() => {});
    if (!started()) throw new Error(`The dev server did not start:\n${server.log}`);
  });

  afterAll(async () => {
    if (child?.exitCode === null) {
      process.kill(-child.pid, "SIGKILL");
      await once(child, "close");
    }
    rmSync(dir, { recursive: true, force: true });
  });

  return Object.assign(server, clientOf(server, {}), { as: (headers) => clientOf(server, headers) });
}
