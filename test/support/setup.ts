import { afterAll, vi } from "vitest";
import "./loopback-only.mjs";

// A developer's own key or database must never be used by a test.
for (const name of Object.keys(process.env)) {
  if (/^(OPENAI_|LANGSMITH_|LANGCHAIN_|BATON_(?!TEST_))/.test(name)) delete process.env[name];
}
process.env.LANGSMITH_TRACING = "false";
process.env.LANGGRAPH_CLI_NO_ANALYTICS = "1";

// No test uses these, and Node would parse them all at the start of each child process.
delete process.env.NODE_EXTRA_CA_CERTS;

// Child processes inherit the guard.
const guard = `--import=${new URL("./loopback-only.mjs", import.meta.url)}`;
if (!process.env.NODE_OPTIONS?.includes(guard)) process.env.NODE_OPTIONS = `${process.env.NODE_OPTIONS ?? ""} ${guard}`;

// The next test file may run in this process.
afterAll(() => void vi.useRealTimers().unstubAllEnvs().unstubAllGlobals().restoreAllMocks());
