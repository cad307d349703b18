import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { ROUTES } from "../../../src/tooling/server/handler.js";
import { authenticateTokens, createHandler } from "../../../src/tooling/server/index.js";
import { CARD, CLAIM, claim, SSN, serve, tokenOf, UNSHOWN, USERS } from "./workflows.js";

const PUBLIC = ["GET /assets/:name", "GET /sign-in", "POST /sign-in", "POST /sign-out"];
const FOR_ANY_USER = ["GET /", "GET /inbox", "GET /inbox/next", "GET /api/inbox", "GET /api/openapi.json"];
const FOR_ITS_ROLE = [
  "POST /api/runs/:id/answer",
  "GET /inbox/:id/:question",
  "POST /inbox/:id/:question",
  "GET /inbox/:id/:question/files/:index",
];

describe("every route in the table", () => {
  const closers = [];
  let server: Awaited<ReturnType<typeof serve>>;
  let before: unknown;
  let ids: { credit: string; legal: string };
  beforeAll(async () => {
    server = await serve([claim], (close) => closers.push(close));
    const run = await server.acme.runs(claim).start(CLAIM, { id: "C-1" });
    ids = Object.fromEntries(run.waiting.map(({ step, id }) => [step, id]));
    before = await server.acme.audit("C-1");
  });
  afterAll(() => Promise.all(closers.map((close) => close())));

  async function call({ method, path }, name, { id = "C-1", headers = {} } = {}) {
    const named = path.startsWith("/workflows") ? "claim" : path.startsWith("/assets") ? "console.css" : "shipped";
    const parts = { id, question: ids.credit, name: named, index: "0", field: "approved" };
    const address = path.replace(/:(\w+)(\{.*\})?/g, (_, key) => parts[key]);
    // Each body is of the right form and has a wrong value, so that a call that is let in changes nothing.
    const json = path.endsWith("/answer") ? { question: ids.credit, value: {} } : {};
    const body = path.startsWith("/api") ? json : new URLSearchParams({ action: "answer" });
    const response = await server.send(name, address, method === "POST" ? body : undefined, headers);
    return { status: response.status, headers: response.headers, text: await response.text() };
  }

  test.for(ROUTES.map((route) => [`${route.method} ${route.path}`, route]))(
    "%s admits only those whom it should",
    async ([key, route]) => {
      const isOpen = PUBLIC.includes(key) || FOR_ANY_USER.includes(key);
      if (!PUBLIC.includes(key))
        for (const name of [undefined, "stranger"]) expect((await call(route, name)).status).toBe(401);
      for (const name of ["kim", "lee", "nora"]) {
        const { status, text, headers } = await call(route, name);
        const isAdmitted = isOpen || (name === "kim" && FOR_ITS_ROLE.includes(key));
        expect([name, status === 403]).toEqual([name, !isAdmitted]);
        const hidden = [CARD, UNSHOWN, ...(name === "kim" ? [ids.legal] : [SSN, ids.credit])];
        expect(hidden.filter((secret) => text.includes(secret))).toEqual([]);
        expect(headers.get("content-security-policy")).toMatch(/^default-src 'none'; script-src 'self';/);
      }
      if (route.path.includes(":id")) {
        // Neither another tenant nor, short of a question's id, a reviewer can tell this run from one that never was.
        const [real, unreal] = [await call(route, "gil"), await call(route, "gil", { id: "X-9" })];
        expect([real.status, real.text.replaceAll("C-1", "X-9")]).toEqual([404, unreal.text]);
      } else expect((await call(route, "gil")).text).not.toContain("C-1");
      if (route.method === "POST")
        for (const headers of [
          { origin: "http://elsewhere.test" },
          { origin: "null" },
          { "sec-fetch-site": "same-site" },
        ])
          expect((await call(route, "olga", { headers })).status).toBe(403);
      expect(await server.acme.audit("C-1")).toEqual(before);
    },
  );

  test("admits an operator", async () => {
    await server.acme.runs(claim).start(CLAIM, { id: "C-2" });
    await server.acme.cancel("C-2");
    for (const route of ROUTES.filter(({ who }) => who !== "public")) {
      const { status, text } = await call(route, "olga", { id: route.who === "user" ? "C-1" : "C-2" });
      // The start form is filled from the sample, which is code and no run's value.
      const leaks = text.includes(CARD) && !route.path.endsWith("/start");
      expect([route.path, [401, 403, 500].includes(status), leaks]).toEqual([route.path, false, false]);
    }
  });
});

test("a reviewer cannot tell a run that exists from one that does not", async () => {
  const { api, acme } = await serve([claim], onTestFinished);
  await acme.runs(claim).start(CLAIM, { id: "C-1" });
  const answer = (id, question) => api("kim", `/runs/${id}/answer`, { question, value: { approved: true } });
  const unreal = await answer("C-2", "credit");
  expect(unreal).toMatchObject({ http: 404, code: "not_found" });
  expect([await answer("C-1", "credit"), await answer("C-1", "0".repeat(32))]).toEqual([unreal, unreal]);
});

test("signs in with a token, goes back to the page that was asked for, and signs out", async () => {
  const { send } = await serve([claim], onTestFinished, { basePath: "/ops" });
  expect(await (await send(undefined, "/ops/runs?status=failed")).text()).toContain(
    'name="next" value="/ops/runs?status=failed"',
  );
  const signIn = (token, next, headers?) =>
    send(undefined, "/ops/sign-in", new URLSearchParams({ token, next }), headers);
  for (const wrong of ["", "é", tokenOf("stranger")]) {
    const refused = await signIn(wrong, "/ops/runs");
    expect([refused.status, refused.headers.get("set-cookie")]).toEqual([401, null]);
  }
  const { headers } = await signIn(` ${tokenOf("olga")}\n`, "/ops/runs", { origin: "https://localhost" });
  expect(headers.get("location")).toBe("/ops/runs");
  expect(headers.get("set-cookie")).toMatch(/; Path=\/ops; HttpOnly; Secure; SameSite=Lax$/);
  expect(
    (await send(undefined, "/ops/api/runs", undefined, { cookie: headers.get("set-cookie").split(";")[0] })).status,
  ).toBe(200);
  for (const next of ["//elsewhere.test", "https://elsewhere.test/ops/", "/other"])
    expect((await signIn(tokenOf("olga"), next)).headers.get("location")).toBe("/ops");
  expect((await send(undefined, "/ops/sign-out", "")).headers.get("set-cookie")).toMatch(/^baton_session=; Max-Age=0/);
});

test("refuses weak or malformed tokens without quoting one", () => {
  expect(() => authenticateTokens({ s3cret: USERS.kim })).toThrow(/^The token of "kim" must be 16 to 512(?!.*s3cret)/);
  expect(() => authenticateTokens({ [tokenOf("kim")]: { ...USERS.kim, role: "x" } })).toThrow(
    /^Token 1 has no valid user/,
  );
  expect(() => authenticateTokens({})).toThrow("There are no tokens");
});

test("lets nobody in when authenticate is missing, throws, or gives roles as text", async () => {
  const log = vi.spyOn(console, "error").mockImplementation(() => {});
  onTestFinished(() => log.mockRestore());
  for (const authenticate of [
    () => ({ ...USERS.kim, roles: "no operator" }),
    () => Promise.reject(new Error("/etc/keys")),
  ]) {
    const { api, db } = await serve([claim], onTestFinished, { authenticate });
    const message = "The server could not finish the call. Try it again.";
    expect(await api("kim", "/runs")).toEqual({ http: 500, code: "server_error", message });
    expect(() => createHandler({ db, workflows: [claim] })).toThrow('has nothing as its "authenticate"');
  }
  expect(log).toHaveBeenCalledTimes(2);
});
