// The root span of one call of a compiled graph. The engine itself tells that call's callbacks.
import { getTraceScope, inTraceScope } from "./scope.js";
import { classifyError, endSpan, type OpenSpan, startSpan } from "./spans.js";

async function* followChunks<T>(
  open: OpenSpan,
  chunks: AsyncGenerator<T>,
  isPause: (thrown: unknown) => boolean,
): AsyncGenerator<T> {
  const scope = { ...getTraceScope(), context: open.context };
  const next = (): Promise<IteratorResult<T>> => inTraceScope(scope, () => chunks.next());
  let errorType: string | undefined;
  try {
    for (let chunk = await next(); !chunk.done; chunk = await next()) yield chunk.value;
  } catch (error) {
    if (!isPause(error)) errorType = classifyError(error);
    throw error;
  } finally {
    endSpan(open, {}, errorType);
    await chunks.return(undefined);
  }
}

export function traceGraph<T>(
  { workflow, id, tenant }: { workflow: string; id: string | undefined; tenant: string },
  chunks: AsyncGenerator<T>,
  isPause: (thrown: unknown) => boolean,
): AsyncGenerator<T> {
  const attributes = { "baton.run.id": id, "baton.tenant": tenant };
  const open = startSpan("invoke_workflow", workflow, attributes, getTraceScope()?.context);
  return open ? followChunks(open, chunks, isPause) : chunks;
}
