import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { hasExample, projectOfExample } from "./bundled.js";

test.skipIf(!hasExample("order"))(
  "rollback undoes a waiting run and exits with 0, and the report shows each undo",
  async () => {
    const { baton, dir } = projectOfExample("order");
    expect((await baton("run", "order", "--id", "O-1")).status).toBe(3);
    const { status, stdout, stderr } = await baton("rollback", "O-1");
    expect([status, stdout]).toEqual([0, expect.stringMatching(/was rolled back.*\nUndone: charge, reserve/)]);
    expect(stderr).toMatch(/✓ undo charge.*✓ undo reserve/s);

    const [shown, checked] = await Promise.all([baton("show", "O-1"), baton("check"), baton("report", "O-1")]);
    expect(shown.stdout).toContain("was rolled back");
    expect(checked.stdout).toContain("A failure undoes: reserve, charge");
    expect(readFileSync(join(dir, "O-1.html"), "utf8")).toMatch(/charge<\/span> <span class="badge undone"/);
  },
);
