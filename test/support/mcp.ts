// A real MCP server, joined to its client in memory.
import { loadMcpTools } from "@langchain/mcp-adapters";
import { Client, InMemoryTransport } from "@modelcontextprotocol/client";
import { Server } from "@modelcontextprotocol/server";
import { onTestFinished } from "vitest";

/** `result` may be a function of the request's params. `listing` is added to each tool, and `loading` is for the adapter. */
export async function serve(
  schemas,
  result = { content: [{ type: "text", text: "Booked." }] },
  { listing, loading } = {},
) {
  const [received, keys] = [[], []];
  const server = new Server({ name: "desk", version: "1.0.0" }, { capabilities: { tools: {} } });
  const listed = Object.entries(schemas).map(([name, inputSchema]) => ({
    name,
    description: "Books.",
    inputSchema,
    ...listing,
  }));
  server.setRequestHandler("tools/list", () => ({ tools: listed }));
  server.setRequestHandler("tools/call", ({ params }) => {
    received.push([params.name, params.arguments]);
    keys.push(params._meta?.idempotencyKey);
    return typeof result === "function" ? result(params) : result;
  });
  const client = new Client({ name: "test", version: "1.0.0" });
  const [near, far] = InMemoryTransport.createLinkedPair();
  await Promise.all([server.connect(far), client.connect(near)]);
  onTestFinished(() => client.close());
  return { received, keys, client, tools: await loadMcpTools("desk", client, loading) };
}
