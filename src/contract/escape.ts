// Users' text stays text: in a terminal, a page or a stream of events.

/** Controls but tab and newline, line separators, and whatever changes the direction of text. */
const UNSAFE = /[^\P{Cc}\t\n]|[\u061C\u200E\u200F\u2028-\u202E\u2066-\u2069]/gu;

/** The escapes are JSON's, so this changes no JSON value. */
export function escapeText(text: string): string {
  return text.replace(UNSAFE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/** For text that must not pass for a line of ours. */
export function oneLine(text: string): string {
  return text.replaceAll("\n", "\\n");
}
