import { once } from "node:events";
import { createServer, get } from "node:http";
import { getRequestListener } from "@hono/node-server";
import { build } from "esbuild";
import express from "express";
import { Hono } from "hono";
import { expect, onTestFinished, test } from "vitest";
import { prepareCall } from "../../../src/tooling/cli/call.js";
import serveCommand from "../../../src/tooling/cli/commands/serve.js";
import { until } from "../../support/databases.js";
import { root } from "../../support/files.js";
import { http, library, project, start } from "../cli/bundled.js";
import { CLAIM, claim, serve, tokenOf, USERS } from "./workflows.js";

const HOSTS = {
  Hono(handler, base) {
    const app = new Hono().all(`${base}/*`, (c) => handler(c.req.raw));
    return (path, init) => app.request(path, init);
  },
  async Express(handler, base) {
    const app = express().all(`${base}{/*rest}`, getRequestListener(handler, { overrideGlobalObjects: false }));
    const server = createServer(app).listen(0, "127.0.0.1");
    await once(server, "listening");
    onTestFinished(() => server.close().closeAllConnections());
    return (path, init) => fetch(`http://127.0.0.1:${server.address().port}${path}`, init);
  },
  // A route handler is given a subclass of Request, and its parameters.
  "a Next.js route": (handler) => (path, init) =>
    handler(new (class NextRequest extends Request {})(`http://localhost${path}`, init), {
      params: Promise.resolve({}),
    }),
};

test.for(Object.keys(HOSTS))("mounts in %s under a base path, to which every link keeps", async (host) => {
  const { handler } = await serve([claim], onTestFinished, { basePath: "/ops/baton/" });
  const request = await HOSTS[host](handler, "/ops/baton");
  const headers = { authorization: `Bearer ${tokenOf("olga")}` };
  const body = JSON.stringify({ workflow: "claim", input: CLAIM, id: "C 1/2%" });
  expect((await request("/ops/baton/api/runs", { method: "POST", headers, body })).status).toBe(200);
  const pages = new Set(["/ops/baton", "/ops/baton/"]);
  for (const page of pages) {
    const response = await request(page, { headers });
    // Skipping a question leads on to the next.
    const location = page.includes("/inbox/next") && response.headers.get("location");
    if (location) pages.add(location);
    expect([page, response.status]).toEqual([page, location ? 303 : 200]);
    for (const [, link] of (await response.text()).matchAll(/ (?:href|src)="([^#?][^"]*)"/g))
      pages.add(link.replaceAll("&amp;", "&"));
  }
  expect([...pages].filter((page) => !page.startsWith("/ops/baton"))).toEqual([]);
  expect([...pages]).toContain("/ops/baton/runs/C%201%2F2%25/rerun");
});

test.for(["baton", "/:any/*", "/büro 1"])(
  "takes the base path %j as it is written, and serves nothing beside it",
  async (basePath) => {
    const { send } = await serve([claim], onTestFinished, { basePath });
    const base = `/${basePath.replace(/^\//, "")}`;
    const statuses = [`${base}/api/inbox`, "/api/inbox", `${base}x/api/inbox`].map(
      async (path) => (await send("kim", path)).status,
    );
    expect(await Promise.all(statuses)).toEqual([200, 404, 404]);
  },
);

test("an app that imports only the library loads neither the server nor Hono", async () => {
  const listImports = async (entry) => {
    const options = {
      bundle: true,
      packages: "external",
      platform: "node",
      write: false,
      metafile: true,
      logLevel: "silent",
    };
    const { metafile } = await build({ ...options, entryPoints: [entry], absWorkingDir: root });
    return Object.values(metafile.inputs).flatMap(({ imports }) => imports.map(({ path }) => path));
  };
  const isServer = (path) => /hono|src\/tooling\/server\//.test(path);
  expect((await listImports("src/index.ts")).filter(isServer)).toEqual([]);
  expect(await listImports("src/tooling/server/index.ts")).toContain("hono");
});

async function launch(files, ...flags) {
  const { dir } = project({ "langgraph.json": { graphs: { one: "./one.ts:one" } }, "one.ts": ONE, ...files });
  const { child, ended, says } = start(dir, ["serve", "--port", "0", ...flags]);
  const [[said]] = await Promise.all([once(child.stdout, "data"), says("Serving")]);
  return { child, ended, url: /http\S+/.exec(said)[0] };
}

const ONE = `import { defineState, workflow } from ${JSON.stringify(library)};
const state = defineState({});
export const one = workflow({ name: "one", state, input: [], result: [], flow: [state.sleep("nap", { for: 1 })] });`;

test("baton serve runs a worker, answers only at a loopback name, and stops when told", async () => {
  const { child, ended, url } = await launch({}, "--tenant", "acme");
  const post = (body) => fetch(`${url}/api/runs`, { method: "POST", body: JSON.stringify(body) });
  expect(await (await post({ workflow: "one", id: "R", wait: false })).json()).toMatchObject({
    tenant: "acme",
    status: "queued",
  });
  await until(async () => (await (await fetch(`${url}/api/runs/R`)).json()).status === "completed");
  expect((await post({ workflow: "one", input: "x".repeat(26_000_000) })).status).toBe(413);
  const [renamed] = await once(get(`${url}/api/runs`, { headers: { host: "elsewhere.test" } }), "response");
  expect(renamed.resume().statusCode).toBe(403);
  child.kill("SIGTERM");
  expect((await ended).status).toBe(0);
});

test("baton serve offers a conversation, and only an operator begins one with its sample's inputs", async () => {
  const one = `import { conversation, defineState, fact, handoff, workflow } from ${JSON.stringify(library)};
    import { z } from "zod";
    const state = defineState({ customerId: fact(z.string()), messages: conversation() });
    const talk = { reads: ["customerId"], writes: [], conversation: "messages" };
    const offline = ({ customerId }) => handoff({ reply: "Hello " + customerId });
    const flow = [
      state.agent("assist", { ...talk, instructions: "Help.", model: "offline", offline }),
      state.human("customer", { ...talk, question: "And?", role: "frontDesk" }),
    ];
    const sample = { customerId: "C-1", messages: "Unsaid" };
    export const one = workflow({ name: "one", state, input: ["customerId", "messages"], result: [], flow, sample });`;
  const users = { [tokenOf("kim")]: USERS.kim, [tokenOf("olga")]: USERS.olga };
  const { url } = await launch({ "one.ts": one, "users.json": users }, "--auth", "users.json");
  const body = JSON.stringify({ id: "a", message: { id: "m", role: "user", parts: [{ type: "text", text: "Hi" }] } });
  const say = (name) =>
    fetch(`${url}/api/chats/one`, { method: "POST", body, headers: { authorization: `Bearer ${tokenOf(name)}` } });
  const stream = await (await say("olga")).text();
  expect([stream.includes('"delta":"Hello C-1"'), stream.includes("data-waiting")]).toEqual([true, false]);
  expect((await say("kim")).status).toBe(403);
});

test("baton serve takes its users from a module, under a base path", async () => {
  const auth = `import { authenticateTokens } from ${JSON.stringify(http)};
    export const authenticate = authenticateTokens(${JSON.stringify({ [tokenOf("kim")]: USERS.kim })});`;
  const { url } = await launch({ "auth.ts": auth }, "--auth", "auth.ts", "--base-path", "ops");
  expect(await (await fetch(url)).text()).toContain('action="/ops/sign-in"');
  const headers = { authorization: `Bearer ${tokenOf("kim")}` };
  expect(await (await fetch(`${url}/api/inbox`, { headers })).json()).toEqual({ questions: [] });
});

test("baton serve refuses another address without --auth, and a file of tokens that it cannot use", async () => {
  const { dir } = project({ "weak.json": { short: USERS.kim } });
  await expect(serveCommand(prepareCall({}), { host: "0.0.0.0" })).rejects.toThrow("listens on loopback alone");
  await expect(serveCommand(prepareCall({}), { auth: `${dir}/weak.json` })).rejects.toThrow(
    'The token of "kim" must be',
  );
  await expect(serveCommand(prepareCall({}), { auth: `${dir}/week.json` })).rejects.toThrow(
    'Did you mean "weak.json"?',
  );
});
