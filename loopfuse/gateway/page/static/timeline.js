// A bar for every few seconds, and a line for each run of like messages.

import { $, h, patch } from "./dom.js";
import { NO_MATCH, roomButton } from "./parts.js";
import { count, duration, name, reasonWords, timeOfDay } from "./words.js";

const KINDS = ["allowed", "suppressed", "dry"];
const EMPTY = ["No messages yet", "Each one that the guard judges shows here, without its text."];
const NONE_SUPPRESSED = ["Nothing was suppressed", ""];

/** Allowed, suppressed, and allowed only by a dry run. */
export const totals = (view) => KINDS.map((_, kind) => view.bars.reduce((sum, bar) => sum + bar[kind], 0));

export const span = (view) => duration(view.bars.length * view.barMs);

export function showTimeline(list, view, page) {
  showChart(view);
  list.show(view.lines, {
    key: (line) => `${line.number} ${line.atMs}`,
    row: (line, key) => row(line, key, page),
    empty: page.isFiltered ? NO_MATCH : $("suppressed-only").checked ? NONE_SUPPRESSED : EMPTY,
  });
}

function showChart(view) {
  const tallest = Math.max(...view.bars.map(([allowed, suppressed, dry]) => allowed + suppressed + dry));
  const [allowed, suppressed, dry] = totals(view);
  const part = (messages, kind) =>
    messages > 0 && h(`div.${KINDS[kind]}`, { style: { height: `${(100 * messages) / tallest}%` } });
  $("chart").ariaLabel =
    `${count(allowed + dry)} allowed and ${count(suppressed)} suppressed in ${span(view)}`;
  patch(
    $("chart"),
    view.bars.map((bar) => h("div", {}, bar.map(part))),
  );
  patch(
    $("chart-caption"),
    h("span.key.allowed", {}, "Allowed"),
    h("span.key.suppressed", {}, "Suppressed"),
    dry > 0 && h("span.key.dry", {}, "Dry run"),
    h(
      "span.scale",
      {},
      `all rooms, last ${span(view)}`,
      tallest > 0 && `; peak ${count(tallest)} in ${duration(view.barMs)}`,
    ),
  );
}

function row(line, key, page) {
  const [kind, verdict] = line.dryRun
    ? ["dry", "Would suppress"]
    : line.allowed
      ? ["allowed", "Allowed"]
      : ["suppressed", "Suppressed"];
  return h(
    `li.line.${kind}`,
    { key },
    h("time.muted", { datetime: new Date(line.atMs).toISOString() }, timeOfDay(line.atMs)),
    h(
      "p",
      {},
      name(line.sender),
      h("span.verb", {}, " to "),
      name(line.receiver),
      h("span.verb", {}, " in "),
      roomButton(line, page),
    ),
    h(
      "p.verdict",
      {},
      h("strong", {}, verdict),
      line.reason !== "within_limits" && h("span.muted", {}, `: ${reasonWords(line.reason)}`),
      line.count > 1 && [" ", h("span.times", {}, `×${count(line.count)}`)],
    ),
  );
}
