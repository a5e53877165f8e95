// Asks the gateway for the whole view once a second, while the page can be seen, and hands it to each part.

import { ConfigDialog } from "./config.js";
import { showConversations } from "./conversations.js";
import { $, patch } from "./dom.js";
import { showDoor } from "./door.js";
import { Link } from "./link.js";
import { List } from "./list.js";
import { showStops } from "./stops.js";
import { showSummary } from "./summary.js";
import { showTimeline } from "./timeline.js";

const POLL_MS = 1000;
const TOAST_MS = 6000;

const link = new Link(linkChanged);
const config = new ConfigDialog(link);
const lists = {
  stops: new List($("stops"), 5, choiceChanged),
  conversations: new List($("conversations"), 8, choiceChanged),
  timeline: new List($("timeline"), 15, choiceChanged),
};

let view = null;
let pausedView = null;
let updatedAt = null;
let isAsking = false;
let isOutdated = false;
let toastTimer = 0;

/** What the lists may know and do. */
const page = {
  get isLive() {
    return link.state === "live";
  },
  get mayRelease() {
    return link.scopes.includes("operator.write");
  },
  get isFiltered() {
    return $("filter").value.trim() !== "";
  },
  call: (method, params) => link.call(method, params),
  openConfig: (place) => config.open(place),
  refresh,
  say(text) {
    $("toast").textContent = text;
    clearTimeout(toastTimer);
    toastTimer = setTimeout(() => patch($("toast")), TOAST_MS);
  },
};

/** One call at a time, so that a slow gateway is asked less often. */
async function refresh() {
  if (!page.isLive || document.hidden) return;
  isOutdated = isAsking;
  if (isAsking) return;
  isAsking = true;
  try {
    const fresh = await link.call("page.view", {
      filter: $("filter").value,
      suppressedOnly: $("suppressed-only").checked,
      most: Math.max(...Object.values(lists).map((list) => list.wanted)),
    });
    if (!isOutdated) [view, updatedAt] = [fresh, Date.now()];
  } catch (error) {
    if (error.code) page.say(`Not updated: ${error.message}.`);
  }
  isAsking = false;
  if (isOutdated) refresh();
  else show();
}

function show() {
  showDoor(link, updatedAt);
  $("board").hidden = !view;
  if (!view) return;
  pausedView = $("paused").checked ? (pausedView ?? view) : null;
  $("read-only").hidden = page.mayRelease;
  showSummary(view);
  showStops(lists.stops, view, page);
  showConversations(lists.conversations, view, page);
  showTimeline(lists.timeline, pausedView ?? view, page);
}

function linkChanged() {
  if (link.state !== "live" && link.state !== "offline") {
    view = pausedView = updatedAt = null;
    document.title = "loopfuse";
    config.close();
    for (const list of Object.values(lists)) list.clear();
    for (const id of ["notices", "tiles", "chart", "settings"]) patch($(id));
  }
  show();
  refresh();
}

function choiceChanged() {
  pausedView = null;
  for (const list of Object.values(lists)) list.unsteady();
  refresh();
}

/** A link may carry the secret in its fragment, which browsers never send. It must not stay on show. */
function signInFromLink() {
  // A secret may hold a plus sign, which is no space here.
  const secret = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("token")?.trim();
  if (location.hash) history.replaceState(null, "", location.pathname + location.search);
  if (secret) link.signIn(secret);
  return Boolean(secret);
}

$("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  const secret = $("secret").value.trim();
  $("sign-in").reset();
  if (secret) link.signIn(secret);
});
$("sign-out").addEventListener("click", () => link.signOut());
$("retry").addEventListener("click", () => link.retry());
$("open-config").addEventListener("click", () => config.open());
$("filter").addEventListener("input", choiceChanged);
$("suppressed-only").addEventListener("change", choiceChanged);
$("paused").addEventListener("change", show);
document.addEventListener("visibilitychange", refresh);
addEventListener("hashchange", signInFromLink);
setInterval(() => (page.isLive ? isAsking || refresh() : showDoor(link, updatedAt)), POLL_MS);

if (!signInFromLink()) link.resume();
