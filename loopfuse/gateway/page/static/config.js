// The dialog that shows each value in force in a room, and the level that it comes from.

import { $, h, patch } from "./dom.js";
import { count, name, visible } from "./words.js";

const PROTECTION = "botLoopProtection.";
const REDACTED = "__OPENCLAW_REDACTED__";

export class ConfigDialog {
  #link;
  #fields = $("place").elements;
  #accounts = new Map();
  #asked = 0;

  constructor(link) {
    this.#link = link;
    $("close-config").addEventListener("click", () => this.close());
    this.#fields.channel.addEventListener("input", () => this.#suggestAccounts());
    $("place").addEventListener("submit", (event) => {
      event.preventDefault();
      const { channel, account, conversation, parent, direct } = this.#fields;
      this.#explain({
        channel: channel.value.trim(),
        account: account.value.trim() || "default",
        conversation: conversation.value.trim(),
        parent: parent.value.trim() || null,
        direct: direct.checked || null,
      });
    });
    // What the gateway knew of the last room says nothing of the next.
    this.#fields.conversation.addEventListener("input", () => {
      if (this.#fields.parent.value === this.#fields.parent.dataset.seen) this.#fields.parent.value = "";
    });
  }

  open({ channel = "", account = "default", conversation = "" } = {}) {
    const place = { channel, account, conversation };
    $("place").reset();
    for (const [field, value] of Object.entries(place)) this.#fields[field].value = value;
    patch($("settings"), h("p.empty", {}, "Reading…"));
    $("config").showModal();
    this.#explain(place);
  }

  close() {
    $("config").close();
  }

  async #explain(place) {
    const asked = ++this.#asked;
    const answer = await this.#link.call("config.explain", place).catch((error) => ({ error }));
    if (asked !== this.#asked) return;
    if (answer.error)
      return patch($("settings"), h("p.notice.bad", {}, `Cannot show it: ${answer.error.message}.`));
    this.#fields.parent.value = answer.parent ?? "";
    if (!place.parent) this.#fields.parent.dataset.seen = this.#fields.parent.value;
    this.#fields.direct.checked = answer.direct;
    this.#accounts = new Map(Object.entries(answer.channels));
    patch($("channels"), options([...this.#accounts.keys()]));
    this.#suggestAccounts();
    const isLimit = ({ key }) => key.startsWith(PROTECTION);
    patch(
      $("settings"),
      this.#doubt(place),
      table("Loop protection", answer.settings.filter(isLimit)),
      table(
        "Who is answered",
        answer.settings.filter((setting) => !isLimit(setting)),
      ),
    );
  }

  #doubt({ channel, account }) {
    const accounts = this.#accounts.get(channel);
    if (accounts?.includes(account)) return null;
    const words = accounts
      ? ["The config has no account ", name(account, "bot"), " there, so the channel's own settings apply."]
      : [
          channel ? "The config does not name this channel. " : "",
          "These are the defaults for every channel.",
        ];
    return h("p.notice", {}, h("span", {}, words));
  }

  #suggestAccounts() {
    patch($("accounts"), options(this.#accounts.get(this.#fields.channel.value) ?? []));
  }
}

const options = (values) => values.map((value) => h("option", { value }));

function table(title, settings) {
  const heads = [title, "Value", "Level", "Set at"].map((head) => h("th", { scope: "col" }, head));
  return h("table", {}, h("thead", {}, h("tr", {}, heads)), h("tbody", {}, settings.map(row)));
}

function row({ key, value, leftOut, level, path, file }) {
  const written = visible(JSON.stringify(value, null, 1).replace(/\n */g, " ")).replaceAll(
    `"${REDACTED}"`,
    "(hidden)",
  );
  const block = path?.endsWith(`.${key}`) ? path.slice(0, -key.length - 1) : path;
  return h(
    `tr.${level === "built-in" ? "" : "set"}`,
    {},
    h("th", { scope: "row" }, h("code", {}, key.replace(PROTECTION, ""))),
    h("td", {}, h("code", {}, written), leftOut > 0 && h("span.muted", {}, ` and ${count(leftOut)} more`)),
    h("td", {}, h("span.level", { "data-level": level }, level)),
    h("td.muted", {}, path && `${visible(block)} in ${file}`),
  );
}
