// "langgraph-baton/testing". It needs no test runner, and the library never imports this folder.
export { CrashTestError, type CrashTestOptions, crashTest } from "./crash-test.js";
export { type ScriptedModel, type ScriptedReply, type ScriptedRequest, scriptedModel } from "./scripted-model.js";
export { type TestClock, testClock } from "./test-clock.js";
