// Whatever langgraph.json lists must work in Studio, in a clone that has no .env.
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { devServer } from "../../support/dev-server.js";
import { root } from "../../support/files.js";
import { project } from "../../support/listed.js";

const { auth: _, ...config } = project;
const listed = Object.entries(config.graphs);

describe.skipIf(listed.length === 0)("langgraph.json", () => {
  const server = devServer(config);

  test("starts without a warning from Node", () => {
    expect(server.log).not.toMatch(/\(node:\d+\).*Warning/);
  });

  test.concurrent.for(listed)(
    "%s has an input form and a picture, and runs its sample",
    async ([id, spec], { skip }) => {
      const { input_schema } = await server.json("GET", `/assistants/${id}/schemas`);
      expect(input_schema.type).toBe("object");

      const { nodes, edges } = await server.json("GET", `/assistants/${id}/graph?xray=true`);
      const reached = new Set(["__start__"]);
      for (const node of reached) for (const { source, target } of edges) if (source === node) reached.add(target);
      expect([...reached].sort()).toEqual(nodes.map((node) => node.id).sort());
      expect(reached).toContain("__end__");

      const exported = Object.values(await import(join(root, (spec.path ?? spec).split(":")[0])));
      const workflows = exported.filter((each) => each?.compile && each.sample);
      const { sample } =
        workflows.find(({ name }) => name === id) ??
        workflows[0] ??
        skip("Its file exports no workflow with a sample.");
      expect(Object.keys(input_schema.properties)).toEqual(expect.arrayContaining(Object.keys(sample)));
      const { error, events } = await (await server.thread(id)).start(sample, { stream_mode: ["updates"] });
      expect(error).toBeUndefined();
      expect(events.map(({ event }) => event)).toContain("updates");
    },
  );
});
