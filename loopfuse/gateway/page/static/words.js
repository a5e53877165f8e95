// How names, rules, times and counts are written.

import { h } from "./dom.js";

const LONGEST_NAME = 80;
// Controls and direction marks would let one name pass for another, or reorder the words around it.
const UNSEEN = /[\p{Cc}\p{Cs}\p{Zl}\p{Zp}\p{Bidi_Control}\u200b\u2060\ufeff]/gu;

const REASONS = {
  within_limits: "within limits",
  person: "a person",
  own_message: "its own",
  exempt: "exempt",
  disabled: "protection off",
  untracked: "not tracked",
  guard_fault: "guard fault",
  feed: "a feed",
  pair_window: "too fast",
  bot_turns: "too many turns",
  stale_turns: "nothing new",
  feed_check: "feed check",
  edit_loop: "edit loop",
  notice: "a notice",
};

export const reasonWords = (reason) => REASONS[reason] ?? reason;

export const visible = (text) =>
  text.replace(UNSEEN, (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, "0")}`);

/** A name from a chat. */
export function name(text, kind = "") {
  const shown = visible(text) || "(no name)";
  const isLong = shown.length > LONGEST_NAME;
  return h(`bdi.${kind}`, { title: isLong && shown }, isLong ? `${shown.slice(0, LONGEST_NAME)}…` : shown);
}

export const count = new Intl.NumberFormat("en").format;

export const timeOfDay = new Intl.DateTimeFormat("en", { timeStyle: "medium", hourCycle: "h23" }).format;

export function duration(ms) {
  const seconds = Math.max(0, Math.ceil(ms / 1000));
  if (seconds < 100) return `${seconds} s`;
  if (seconds < 100 * 60) return `${Math.round(seconds / 60)} min`;
  if (seconds < 48 * 3600) return `${Math.round(seconds / 3600)} h`;
  return `${Math.round(seconds / 86400)} days`;
}
