// Stops that hold, each with its Release button, and then the trips that are over.

import { $, h } from "./dom.js";
import { NO_MATCH, READING, where, who } from "./parts.js";
import { duration, visible } from "./words.js";

const RULES = {
  pair_window: ["Too fast", "maxEventsPerWindow"],
  bot_turns: ["Too many turns", "maxBotTurns"],
  stale_turns: ["Nothing new", "maxStaleTurns"],
  feed_check: ["Checking a feed"],
};
const EMPTY = [
  "No loop has been stopped",
  "When bots trip a limit, they show here with a button to release them.",
];

const releasing = new Set();

export function showStops(list, view, page) {
  list.show(view.guard?.stops ?? [], {
    key: (stop) => JSON.stringify([Object.values(selection(stop)), stop.atMs]),
    row: (stop, key) => row(stop, key, view.nowMs, page),
    gone: (stop) => (stop.state === "stopped" ? { ...stop, state: "unlisted" } : stop),
    empty: view.guard ? (page.isFiltered ? NO_MATCH : EMPTY) : READING,
  });
}

function selection({ channel, account, conversation, thread, bots, reason }) {
  return { channel, account, conversation, thread, bots, reason };
}

function row(stop, key, now, page) {
  const holds = stop.state === "stopped";
  const [rule, setting] = RULES[stop.reason] ?? [stop.reason];
  const sender = stop.bots.find((bot) => bot !== stop.receiver);
  const verb = stop.dryRun ? "would not answer" : holds ? "will not answer" : "stopped answering";
  const ending = stop.untilMs ? `Ends in ${duration(stop.untilMs - now)}` : "Until a person speaks";
  return h(
    `li.stop.${holds ? (stop.dryRun ? "dry" : "holds") : "over"}`,
    { key },
    h(
      "div",
      {},
      stop.receiver === null ? who(stop.bots[0], "and", stop.bots[1]) : who(stop.receiver, verb, sender),
      where(stop, page, stop.atMs && ` · ${duration(now - stop.atMs)} ago`),
    ),
    h(
      "div.side",
      {},
      h(
        "div.why",
        {},
        h("p", {}, h("strong", {}, rule), setting && [" ", h("code.muted", {}, setting)]),
        h("p.muted", {}, [stop.dryRun && "Dry run", holds && ending].filter(Boolean).join(" · ")),
      ),
      holds
        ? releaseButton(stop, key, page)
        : h("span.outcome", {}, { released: "Released", ended: "Ended" }[stop.state]),
    ),
  );
}

function releaseButton(stop, key, page) {
  const bots = stop.bots.map(visible).join(" and ");
  const isOff = !page.mayRelease || !page.isLive || releasing.has(key);
  return h(
    "button.primary",
    {
      // Not `disabled`, which would hide the button, and the reason with it, from the keyboard.
      "aria-disabled": isOff && "true",
      "aria-describedby": !page.mayRelease && "read-only",
      "aria-label": `Release ${bots} in ${visible(stop.conversation)}`,
      click: () => isOff || release(stop, key, page),
    },
    "Release",
  );
}

async function release(stop, key, page) {
  if (releasing.has(key)) return;
  releasing.add(key);
  try {
    const { released } = await page.call("page.release", selection(stop));
    page.say(released ? "Released. That count starts afresh." : "That stop had already ended.");
    // The button is about to go, and the keyboard would lose its place.
    $("stops-title").focus({ preventScroll: true });
  } catch (error) {
    page.say(error.code ? `Not released: ${error.message}.` : `It may not be released: ${error.message}.`);
  }
  releasing.delete(key);
  page.refresh();
}
