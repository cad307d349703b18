/** The child's side of `processes()`: calls an action for each message, and sends back what it gave or threw. */
export function serveActions(actions) {
  process.on("message", async ({ call, action, args }) => {
    try {
      process.send({ call, value: await actions[action](...args) });
    } catch (error) {
      process.send({ call, error: { name: error.name, code: error.code, message: error.message } });
    }
  });
  process.on("disconnect", () => process.exit());
  process.send({ pid: process.pid });
}
