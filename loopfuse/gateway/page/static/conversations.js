// Who answers whom, and how much of each budget they have used.

import { $, h } from "./dom.js";
import { NO_MATCH, READING, where, who } from "./parts.js";
import { duration, name } from "./words.js";

const EMPTY = [
  "No bots are talking to each other",
  "A pair shows here once one of your bots answers another bot.",
];
const FRESH_MS = 5000;

export function showConversations(list, view, page) {
  const age = view.nowMs - view.guard?.atMs;
  $("conversations-note").textContent =
    `nearest to a limit first${age > FRESH_MS ? `, ${duration(age)} ago` : ""}`;
  list.show(view.guard?.conversations ?? [], {
    key: ({ channel, account, conversation, bots }) => JSON.stringify([channel, account, conversation, bots]),
    row: (conversation, key) => row(conversation, key, page),
    empty: view.guard ? (page.isFiltered ? NO_MATCH : EMPTY) : READING,
  });
}

function row(conversation, key, page) {
  const { bots, receivers, window, turns, dryRun } = conversation;
  const other = bots.find((bot) => bot !== receivers[0]);
  const turnsLabel = turns?.reason === "stale_turns" ? "Stale turns" : "Turns";
  return h(
    "li.conversation",
    { key },
    h(
      "div",
      {},
      receivers.length === 1
        ? who(receivers[0], "answers", other)
        : who(bots[0], receivers.length ? "answers and is answered by" : "talks with", bots[1]),
      where(conversation, page),
    ),
    h(
      "div.side",
      {},
      meter("Window", window, conversation.windowStopped, dryRun),
      meter(turnsLabel, turns, conversation.turnsStopped, dryRun),
    ),
  );
}

function meter(label, budget, isStopped, dryRun) {
  const share = isStopped ? 1 : budget ? Math.min(1, budget.used / budget.limit) : 0;
  const stopped = dryRun ? "would stop" : "stopped";
  const thread = !isStopped && budget?.thread != null && [" in ", name(budget.thread)];
  return h(
    `div.meter.${isStopped ? (dryRun ? "near" : "blown") : budget?.near ? "near" : ""}`,
    {},
    h("span.muted", {}, label, thread),
    h("span.used", {}, isStopped ? stopped : budget ? `${budget.used} / ${budget.limit}` : "–"),
    h("div.track", {}, h("div", { style: { width: `${share * 100}%` } })),
  );
}
