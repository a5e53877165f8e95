// Pieces of a row that more than one list uses.

import { h } from "./dom.js";
import { name, visible } from "./words.js";

export const NO_MATCH = [
  "Nothing matches the filter",
  "It looks at the ids of bots, rooms, accounts and channels.",
];
export const READING = ["Reading the guard's records…", ""];

export function who(first, verb, second) {
  return h("p.who", {}, name(first, "bot"), h("span.verb", {}, ` ${verb} `), name(second, "bot"));
}

export function roomButton(place, page) {
  const label = `Config of the room ${visible(place.conversation)}`;
  return h(
    "button.link",
    { click: () => page.openConfig(place), "aria-label": label },
    name(place.conversation),
  );
}

export function where(place, page, ...more) {
  return h(
    "p.muted",
    {},
    roomButton(place, page),
    place.thread != null && [" › ", name(place.thread)],
    " on ",
    name(place.channel),
    "/",
    name(place.account),
    more,
  );
}
