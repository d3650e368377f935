// What floats over the scene: the status, problems, the question before a capture, and a list for the keyboard.

import { showMarkdown } from "../chat/markdown.js";
import { fill, h, redraw } from "../core/dom.js";
import { dialog } from "../core/forms.js";
import { button, notice, prose } from "../core/widgets.js";

export class Overlay {
  #status = h("span", { role: "status" });
  #contents = h("div.sheet.contents", { role: "group", "aria-label": "Contents", hidden: true });
  #troubles = h("div.troubles");
  #question = h("div.sheet.consent", { role: "alertdialog", "aria-label": "Capture", hidden: true });
  #shown = {};
  #answered = new Set();
  #allowsAll = false;
  hasSound = false;

  constructor(entity, deeds, ...buttons) {
    this.entity = entity;
    this.deeds = deeds;
    const toggle = (label, attribute, set) => {
      const node = button(label, () => node.setAttribute(attribute, set(node.getAttribute(attribute) !== "true")));
      node.setAttribute(attribute, false);
      return node;
    };
    const bar = h(
      "div.bar",
      this.#status,
      toggle("Contents", "aria-expanded", (isOn) => !(this.#contents.hidden = !isOn)),
      window.speechSynthesis && toggle("Sound", "aria-pressed", (isOn) => (this.hasSound = isOn)),
      buttons,
    );
    this.node = h("div.over", bar, this.#contents, this.#troubles, this.#question);
  }

  #isNew(name, value) {
    return this.#shown[name] !== (this.#shown[name] = JSON.stringify(value));
  }

  show(status, problems) {
    if (this.#isNew("status", status)) this.#status.textContent = status;
    if (this.#isNew("problems", problems))
      fill(
        this.#troubles,
        problems.map((text) => notice("warn", prose(text))),
      );
  }

  list(things) {
    const listed = [...things.values()].filter(({ data }) => data.visible && (data.control || data.panel));
    if (
      !this.#isNew(
        "contents",
        listed.map(({ data }) => [data.id, data.control, data.panel?.title]),
      )
    )
      return;
    const focused = document.activeElement.closest("[data-key]")?.getAttribute("data-key");
    const rows = listed.map((thing) => h("div", { "data-key": thing.data.id }, this.#widget(thing)));
    redraw(this.#contents, rows.length ? rows : h("p.muted", "No panels or controls yet."));
    rows
      .find(({ dataset }) => dataset.key === focused)
      ?.querySelector("input")
      ?.focus();
  }

  #widget(thing) {
    const { id, panel, control: { type, label, value, min, max, step } = {} } = thing.data;
    const use = (to) => this.deeds.use(thing, to);
    if (panel) return button(`Read ${panel.title || id}`, () => read(thing), "small");
    if (type === "button") return button(label || id, () => use(value), "small");
    if (type === "toggle") {
      const onchange = ({ target }) => use(target.checked ? max : min);
      return h("label.check", h("input", { type: "checkbox", checked: value > min, onchange }), label || id);
    }
    const onchange = ({ target }) => use(target.valueAsNumber);
    return h("label", label || id, h("input", { type: "range", min, max, step, value, onchange }));
  }

  /** `captures` are those that wait for this viewer. One is asked about at a time. */
  ask(captures) {
    if (!captures.length) this.#answered.clear();
    const capture = captures.find(({ id }) => !this.#answered.has(id));
    const answer = (isAllowed, forAll = false) => {
      this.#answered.add(capture.id);
      this.#allowsAll ||= forAll;
      this.deeds.answer(capture, isAllowed);
      this.ask(captures);
    };
    if (capture && this.#allowsAll) return answer(true);
    this.#question.hidden = !capture;
    if (!this.#isNew("question", capture?.id) || !capture) return;
    fill(
      this.#question,
      h("strong", `${this.entity.name} asks for a picture of this scene`),
      capture.prompt && h("p.text", capture.prompt),
      h("small", "It shows the 3D scene only, and goes to the model."),
      h(
        "div.actions",
        button("Allow", () => answer(true), "primary"),
        button("Allow while I'm here", () => answer(true, true)),
        button("Decline", () => answer(false)),
      ),
    );
  }
}

/** A whole panel, as text that can be selected and scrolled. */
export function read({ data: { id, panel } }) {
  const { type, title, content } = panel;
  const views = {
    markdown: () => showMarkdown(h("div.markdown"), content),
    card: () => h("p.text", content),
    code: () => h("pre", content),
    image: () => h("img", { src: content, alt: title }),
    chart() {
      const { labels, series } = JSON.parse(content);
      const row = (tag, cells) =>
        h(
          "tr",
          cells.map((cell) => h(tag, String(cell))),
        );
      const rows = labels.map((label, at) => row("td", [label, ...series.map(({ values }) => values[at])]));
      return h("div.markdown", h("table", row("th", ["", ...series.map(({ name = "" }) => name)]), rows));
    },
  };
  dialog(title || id, (close) => h("div.reading", views[type](), h("div.actions", button("Close", close))));
}
