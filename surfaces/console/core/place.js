// Where the reader is on a page. It is kept with the history's entry, so Back and a reload return there.

import { h } from "./dom.js";
import { button } from "./widgets.js";

export const remember = (state, hash) => history.replaceState({ ...history.state, ...state }, "", hash);

export function keepScroll(main, signal) {
  let timer;
  const save = () => main.ariaBusy !== "true" && remember({ scroll: main.scrollTop });
  function onScroll() {
    clearTimeout(timer);
    timer = setTimeout(save, 300); // a browser limits how often the history is written
  }
  main.addEventListener("scroll", onScroll);
  addEventListener("click", save, { signal, capture: true });
}

/** The way through a list that comes a page at a time. */
export class Pages {
  #cursors = history.state?.cursors ?? [];

  constructor(refresh) {
    this.refresh = refresh;
  }

  get cursor() {
    return this.#cursors.at(-1);
  }

  get number() {
    return this.#cursors.length;
  }

  /** For a new search, which `hash` holds. */
  restart(hash) {
    remember({ cursors: (this.#cursors = []) }, hash);
    return this.refresh();
  }

  /** `next` is the next page's cursor, if there is one. */
  footer(about, next, [back, on] = ["Previous", "Next"]) {
    const before = this.#cursors;
    const turn = (label, cursors) =>
      button(label, async () => {
        remember({ cursors: (this.#cursors = cursors) });
        await this.refresh();
        const main = document.querySelector("main");
        main.scrollTop = 0;
        main.focus({ preventScroll: true });
      });
    return h(
      "div.toolbar",
      h("small.lead", about),
      before.length > 0 && turn(back, before.slice(0, -1)),
      next && turn(on, [...before, next]),
    );
  }
}
