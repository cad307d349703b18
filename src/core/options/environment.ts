/** An environment variable. One that is blank counts as unset. */
export function readEnv(name: string): string | undefined {
  return process.env[name]?.trim() || undefined;
}
