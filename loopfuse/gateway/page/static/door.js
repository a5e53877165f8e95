// What the page shows of its link to the gateway: signing in, being refused, locked out or cut off.

import { $ } from "./dom.js";
import { duration, timeOfDay } from "./words.js";

const STATES = { connecting: "Connecting", live: "Live", offline: "Disconnected", locked: "Locked out" };

export function showDoor(link, updatedAt) {
  const { state } = link;
  const wait = duration(link.retryAt - Date.now());
  const wasHidden = $("sign-in").hidden;
  const isReadOnly = state === "live" && !link.scopes.includes("operator.write");
  document.body.dataset.state = state;
  write($("link-state"), `${STATES[state] ?? ""}${isReadOnly ? ", read-only" : ""}`);
  $("actions").hidden = state === "signed-out" || state === "refused";
  write($("sign-out"), updatedAt ? "Sign out" : "Cancel");
  $("open-config").hidden = !updatedAt;

  $("offline").hidden = state !== "offline";
  const shown = updatedAt ? `This is how things stood at ${timeOfDay(updatedAt)}.` : "Is loopfuse running?";
  write(
    $("offline-text"),
    `Cannot reach the gateway. ${shown} Trying again ${wait === "0 s" ? "now" : `in ${wait}`}.`,
  );

  $("sign-in").hidden = !["signed-out", "refused", "locked"].includes(state);
  $("secret").disabled = $("submit").disabled = state === "locked";
  write($("sign-in-title"), state === "locked" ? `Locked out for ${wait}` : "Sign in");
  $("refusal").hidden = state === "signed-out";
  write($("refusal"), state === "refused" ? refusalWords(link.refusal) : state === "locked" ? LOCKED : "");
  if (wasHidden && !$("sign-in").hidden) $("secret").focus();
}

const LOCKED =
  "Too many wrong secrets came from here, so for now not even the right one is looked at. " +
  "This page tries once more when the lock ends.";

function refusalWords({ message, details, retryAfterMs }) {
  const code = details?.code ?? "";
  if (code.startsWith("AUTH_") && code.endsWith("_MISMATCH")) {
    return "That secret is wrong, or has been changed. Too many wrong ones lock this browser out for a while.";
  }
  const words = {
    AUTH_RATE_LIMITED: `Locked out again. Sign in after ${duration(retryAfterMs)}.`,
    CONTROL_UI_ORIGIN_NOT_ALLOWED: `The gateway does not accept this address. Add "${location.origin}" to gateway.controlUi.allowedOrigins.`,
    MISSING_SCOPE: "This device may not read. Add operator.read to its scopes under gateway.auth.devices.",
  };
  return words[code] ?? `The gateway refused: ${message}.`;
}

/** Screen readers speak a live region again whenever it is written, even with the same words. */
function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}
