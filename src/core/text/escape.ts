// Keeps someone's text from steering a terminal or a shell.

/** Control characters other than tab and newline, and those that reorder text. */
const UNSAFE = /[^\P{Cc}\t\n]|[\p{Bidi_Control}\p{Zl}\p{Zp}]/gu;

/** Inside a JSON string these escapes mean the same characters, so JSON stays exact. */
export function escapeControls(text: string): string {
  return text.replace(UNSAFE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

export function quoteForShell(word: string): string {
  if (/^[\w@%+:,./-][\w@%+=:,./-]*$/.test(word)) return word;
  if (escapeControls(word) === word && !word.includes("\n")) return `'${word.replaceAll("'", "'\\''")}'`;
  const spelled = (byte: number): string => `\\x${byte.toString(16).padStart(2, "0")}`;
  return `$'${word.replace(/[^\w .-]/gu, (character) => Array.from(Buffer.from(character), spelled).join(""))}'`;
}
