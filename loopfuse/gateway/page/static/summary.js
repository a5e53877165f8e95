// The figures at the top, and whatever else an operator should know at once.

import { $, h, patch } from "./dom.js";
import { span, totals } from "./timeline.js";
import { count, name } from "./words.js";

const MOST_ACCOUNT_NOTICES = 5;

export function showSummary(view) {
  const { guard, accounts } = view;
  const [allowed, suppressed, dry] = totals(view);
  const troubled = accounts.filter((account) => account.state !== "connected");
  const pairs = guard && `of ${count(guard.conversationCount)}${guard.partial ? " or more" : ""}`;
  const dryRuns = guard?.dryRunCount > 0 && `and ${count(guard.dryRunCount)} in a dry run`;
  patch(
    $("tiles"),
    tile("Stopped", guard?.stoppedCount, dryRuns || "now", guard?.stoppedCount > 0 && "bad"),
    tile("Near a limit", guard?.nearCount, pairs, guard?.nearCount > 0 && "warn"),
    tile("Allowed", allowed + dry, `in ${span(view)}`),
    tile("Suppressed", suppressed, `in ${span(view)}`),
    accounts.length > 0 &&
      tile(
        "Accounts up",
        accounts.length - troubled.length,
        `of ${accounts.length}`,
        troubled.length > 0 && "warn",
      ),
  );
  patch(
    $("notices"),
    guard?.store === "unreachable" &&
      notice(
        "The shared store is out of reach. The guard goes on from memory, and this is only this process's view.",
      ),
    !view.configValid &&
      notice("The saved config was refused, and the one before it is in force. The log says why."),
    troubled
      .slice(0, MOST_ACCOUNT_NOTICES)
      .map(({ channel, account, state, problem }) =>
        notice(name(`${channel}/${account}`, "bot"), `: ${state}`, problem && `. ${problem}`),
      ),
  );
  document.title = guard?.stoppedCount ? `(${count(guard.stoppedCount)} stopped) loopfuse` : "loopfuse";
}

function tile(label, figure, detail, tone) {
  return h(
    `div.card.${tone || ""}`,
    {},
    h("dt", {}, label),
    h(
      "dd",
      {},
      h("strong", {}, figure === undefined ? "…" : count(figure)),
      " ",
      h("span.muted", {}, detail),
    ),
  );
}

const notice = (...words) => h("p.notice.warn", {}, h("span", {}, words));
