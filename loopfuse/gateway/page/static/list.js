// What the three lists share: a short and a long form, an empty state, and rows that hold still to be clicked.

import { h, patch } from "./dom.js";

const MOST_ROWS = 100;
const STEADY_MS = 4000;

export class List {
  #rows;
  #footer;
  #short;
  #onResize;
  #isLong = false;
  #steadyUntil = 0;
  #shown = new Map();

  constructor(section, short, onResize) {
    this.#rows = section.querySelector("ul");
    this.#footer = section.querySelector("footer");
    this.#short = short;
    this.#onResize = onResize;
    for (const type of ["pointermove", "pointerdown", "focusin"]) {
      this.#rows.addEventListener(type, () => (this.#steadyUntil = Date.now() + STEADY_MS));
    }
    this.#rows.addEventListener(
      "pointerleave",
      ({ pointerType }) => pointerType === "mouse" && this.unsteady(),
    );
  }

  /** One more than the short form shows, to learn whether there are more. */
  get wanted() {
    return this.#isLong ? MOST_ROWS : this.#short + 1;
  }

  unsteady() {
    this.#steadyUntil = 0;
  }

  /** `gone` gives what stands in for an item that has left while the rows must hold still. */
  show(items, { key, row, empty, gone = (item) => item }) {
    const fresh = new Map(items.map((item) => [key(item), item]));
    // A new row must not slide another's Release button under the pointer.
    const held = Date.now() < this.#steadyUntil ? [...this.#shown].map(([id, item]) => [id, gone(item)]) : [];
    const entries = [...new Map([...held, ...fresh])].slice(0, this.#isLong ? MOST_ROWS : this.#short);
    this.#shown = new Map(entries);
    patch(
      this.#rows,
      entries.map(([id, item]) => row(item, id)),
    );
    patch(
      this.#footer,
      !entries.length && h("p.empty", {}, h("strong", {}, empty[0]), empty[1]),
      items.length > this.#short &&
        h(
          "button.link",
          { key: "resize", click: () => this.#resize() },
          this.#isLong ? "Show fewer" : "Show more",
        ),
      entries.length === MOST_ROWS && h("span.muted", {}, `The first ${MOST_ROWS}. Filter to find others.`),
    );
  }

  clear() {
    this.#shown.clear();
    patch(this.#rows);
    patch(this.#footer);
  }

  #resize() {
    this.#isLong = !this.#isLong;
    this.#onResize();
  }
}
