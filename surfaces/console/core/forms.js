// Forms and dialogs. A refusal is shown beside the button, and what was typed stays.

import { fill, h } from "./dom.js";
import { notice, prose, whileBusy } from "./widgets.js";

/** `tag` may be textarea, and with `options`, a list of [value, label, disabled], it is a select. */
export function field(label, name, { hint, tag = "input", options, ...attributes } = Object()) {
  const id = `field-${Math.random().toString(36).slice(2)}`;
  const control = h(
    options ? "select" : tag,
    { id, name, autocomplete: "off", "aria-describedby": hint && `${id}-hint`, ...attributes },
    options?.map(([value, text, disabled]) => h("option", { value, disabled }, text)),
  );
  return h("div.field", h("label", { for: id }, label), control, hint && h("small", { id: `${id}-hint` }, hint));
}

export const checkbox = (label, name, checked) =>
  h("label.check", h("input", { type: "checkbox", name, checked }), label);

/** `save` gets the values by name, and then the FormData. */
export function form({ fields, submit, save, kind = "primary", beside = null }) {
  const problem = h("div.problem");
  const go = h(`button.${kind}`, { type: "submit" }, submit);
  function onsubmit(event) {
    event.preventDefault();
    const data = new FormData(event.target);
    fill(problem);
    whileBusy(
      go,
      () => save(Object.fromEntries(data), data),
      (error) => {
        fill(problem, notice("bad", prose(error.message)));
      },
    );
  }
  return h("form.form", { onsubmit }, fields, h("footer", problem, h("div.actions", go, beside)));
}

export function dialog(title, content) {
  const node = h("dialog", { "aria-label": title, onclose: () => node.remove() }, h("h2", title));
  node.append(content(() => node.close()));
  document.body.append(node);
  node.showModal();
}

export function formDialog(title, { save, fields, submit, ...rest }) {
  dialog(title, (close) =>
    form({
      ...{ fields, submit, ...rest },
      save: async (values) => {
        await save(values);
        close();
      },
      beside: h("button", { onclick: close, autofocus: rest.kind === "danger" }, "Back"),
    }),
  );
}

export function confirm(title, consequence, submit, save, ...fields) {
  formDialog(title, { fields: [h("p", consequence), fields], submit, save, kind: "danger" });
}
