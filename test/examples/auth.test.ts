import { randomUUID } from "node:crypto";
import { beforeAll, describe, expect, test } from "vitest";
import { devServer } from "../support/dev-server.js";

const users = {
  "ana-token": { identity: "ana", tenant: "acme" },
  "abe-token": { identity: "abe", tenant: "acme" },
  "gil-token": { identity: "gil", tenant: "acme2" },
};
const server = devServer(
  {
    graphs: { approval: "test/langgraph/studio/fixtures/workflows.ts:approval" },
    auth: { path: "examples/server/auth.ts:auth", disable_studio_auth: true },
  },
  { dotEnv: `BATON_USERS=${JSON.stringify(users)}\n` },
);
const [ana, abe, gil] = Object.keys(users).map((token) => server.as({ authorization: `Bearer ${token}` }));
const resume = { assistant_id: "approval", command: { resume: { ok: true } } };

test.for([{}, { authorization: "Bearer unknown" }, { "x-auth-scheme": "langsmith" }])(
  "turns away a caller who sends %j",
  async (headers) => {
    expect((await server.as(headers).send("POST", "/threads/search", {})).status).toBe(401);
  },
);

test("takes the tenant and the approver from the token, whatever the request says", async () => {
  const claims = {
    context: { tenant: "acme2" },
    metadata: { tenant: "acme2" },
    config: { configurable: { tenant: "acme2", langgraph_auth_user: users["gil-token"] } },
  };
  const thread = await ana.thread("approval");
  await thread.start({ name: "Ada" }, claims);
  const body = { ...claims, assistant_id: "approval", command: { resume: { ok: true, by: "gil" } } };
  expect(await abe.json("POST", `${thread.path}/runs/wait`, body)).toMatchObject({ seen: "3 true acme", by: "abe" });
  expect(server.replies.join() + server.log).not.toMatch(/ana-token|abe-token/);
});

test("keeps a thread with its tenant, however it is made or relabelled", async () => {
  const metadata = { tenant: "acme2" };
  const made = await ana.json("POST", "/threads", { metadata });
  const run = { assistant_id: "approval", input: { name: "Ada" }, metadata };
  const threads = [
    made,
    await ana.json("PATCH", `/threads/${made.thread_id}`, { metadata }),
    await ana.json("POST", `/threads/${made.thread_id}/copy`),
    await ana.json("POST", `/threads/${randomUUID()}/runs`, { ...run, if_not_exists: "create" }),
    await ana.json("POST", "/runs", { ...run, on_completion: "keep" }),
  ];
  for (const { thread_id } of threads) {
    expect((await ana.json("GET", `/threads/${thread_id}`)).metadata.tenant).toBe("acme");
    expect((await gil.send("GET", `/threads/${thread_id}`)).status).toBe(404);
  }
});

describe("another tenant", () => {
  const ids = {};
  const at = (path) => path.replace(/:(\w+)/g, (_, name) => ids[name]);
  const stored = () =>
    Promise.all(["", "/state", "/runs"].map((part) => ana.json("GET", at(`/threads/:thread${part}`))));

  beforeAll(async () => {
    const thread = await ana.thread("approval");
    await thread.start({ name: "Confidential" }, { stream_resumable: true });
    ids.thread = thread.id;
    ids.run = (await ana.json("GET", `${thread.path}/runs`))[0].run_id;
    ids.checkpoint = (await thread.state()).checkpoint.checkpoint_id;
  });

  test.for([
    [404, "GET", "/threads/:thread"],
    [404, "GET", "/threads/:thread/state"],
    [404, "GET", "/threads/:thread/state/:checkpoint"],
    [404, "POST", "/threads/:thread/state/checkpoint", {}],
    [404, "GET", "/threads/:thread/history"],
    [404, "POST", "/threads/:thread/history", {}],
    [404, "POST", "/threads/:thread/state", { values: { count: 1 } }],
    [404, "PATCH", "/threads/:thread", { metadata: { tenant: "acme2" } }],
    [409, "POST", "/threads/:thread/copy"],
    [404, "DELETE", "/threads/:thread"],
    [404, "GET", "/threads/:thread/runs"],
    [404, "POST", "/threads/:thread/runs", { ...resume, if_not_exists: "create" }],
    [404, "POST", "/threads/:thread/runs/wait", resume],
    [404, "POST", "/threads/:thread/runs/stream", resume],
    [404, "GET", "/threads/:thread/runs/:run"],
    [404, "GET", "/threads/:thread/runs/:run/join"],
    [404, "GET", "/threads/:thread/runs/:run/stream"],
    [404, "POST", "/threads/:thread/runs/:run/cancel"],
    [404, "DELETE", "/threads/:thread/runs/:run"],
    [403, "POST", "/threads/:thread/stream/events", { channels: ["values"] }],
    [403, "POST", "/threads/:thread/commands", { id: 1, method: "state.get" }],
    [403, "DELETE", "/assistants/approval?delete_threads=true"],
    [403, "PATCH", "/assistants/approval", { name: "mine" }],
    [403, "POST", "/internal/truncate", {}],
  ])("gets %i from %s %s", async ([status, method, path, body]) => {
    const before = await stored();
    expect((await gil.send(method, at(path), body)).status).toBe(status);
    expect(await stored()).toEqual(before);
  });

  test("finds nothing by searching, counting, joining the run or reusing the thread's id", async () => {
    expect(await abe.json("POST", "/threads/search", { ids: [ids.thread] })).toHaveLength(1);
    for (const filter of [{}, { ids: [ids.thread] }, { metadata: { tenant: "acme" } }])
      expect(await gil.json("POST", "/threads/search", filter)).toEqual([]);
    expect(await gil.json("POST", "/threads/count", {})).toBe(0);

    const replay = (token) =>
      server.as({ authorization: `Bearer ${token}`, "last-event-id": "-1" }).send("GET", at("/runs/:run/stream"));
    expect((await replay("abe-token")).text).toContain("Confidential");
    expect((await replay("gil-token")).text).not.toContain("Confidential");

    expect((await gil.send("POST", "/threads", { thread_id: ids.thread, if_exists: "do_nothing" })).status).toBe(409);
    const { error } = await (await gil.thread("approval")).answer(
      { ok: true },
      { config: { configurable: { thread_id: ids.thread } } },
    );
    expect(error.message).toContain("There is no thread");
  });

  test("cannot read, list, change or delete store items", async () => {
    const item = { namespace: ["acme", "notes"], key: "k", value: { text: "Confidential" } };
    const address = "/store/items?namespace=acme.notes&key=k";
    expect((await ana.send("PUT", "/store/items", item)).status).toBe(204);
    expect((await gil.send("PUT", "/store/items", { ...item, namespace: ["acme2", "acme"] })).status).toBe(204);
    for (const request of [
      ["GET", address],
      ["PUT", "/store/items", { ...item, value: {} }],
      ["DELETE", "/store/items", { namespace: item.namespace, key: "k" }],
      ["POST", "/store/items/search", { namespace_prefix: ["acme"] }],
      ["POST", "/store/items/search", { namespace_prefix: [] }],
      ["POST", "/store/namespaces", {}],
    ]) {
      expect((await gil.send(...request)).status).toBe(403);
    }
    expect(await abe.json("GET", address)).toMatchObject(item);
    expect((await abe.json("POST", "/store/items/search", { namespace_prefix: ["acme"] })).items).toMatchObject([item]);
    expect((await abe.json("POST", "/store/namespaces", { prefix: ["acme"] })).namespaces).toEqual([item.namespace]);
  });
});
