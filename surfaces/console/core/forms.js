// Forms and dialogs. A refusal is shown beside its field, or else beside the button, and what was typed stays.

import { Refusal } from "./api.js";
import { fill, h } from "./dom.js";
import { dropDraft, keepDraft } from "./drafts.js";
import { button, notice, prose, reload, whileBusy } from "./widgets.js";

export const invalid = (name, message) => new Refusal(message, 400, { [name]: message });

/** For `catch`: a refusal of the input that names no field is about this one. */
export const blame = (name) => (error) =>
  Promise.reject(error.status === 400 && !error.fields ? invalid(name, error.message) : error);

/** `tag` may be textarea, and with `options`, a list of [value, label, disabled], it is a select. */
export function field(label, name, { hint, tag = "input", options, ...attributes } = Object()) {
  const id = `field-${Math.random().toString(36).slice(2)}`;
  const control = h(
    options ? "select" : tag,
    { id, name, autocomplete: "off", "aria-describedby": `${id}-fault ${id}-hint`, ...attributes },
    options?.map(([value, text, disabled]) => h("option", { value, disabled }, text)),
  );
  return h(
    "div.field",
    h("label", { for: id }, label),
    control,
    h("div.problem", { id: `${id}-fault` }),
    h("small.problem", { id: `${id}-hint` }, hint),
  );
}

export const checkbox = (label, name, checked) =>
  h("label.check", h("input", { type: "checkbox", name, checked }), label);

function markFault(control, message) {
  control.ariaInvalid = message ? "true" : null;
  fill(control.nextElementSibling, message && h("p.fault", { role: "alert" }, prose(message)));
}

/** Returns what belongs to no field. */
function placeFaults(controls, { message, status, fields }) {
  const alone = controls.length === 1 && status === 400 && controls[0];
  const rest = [];
  let first;
  for (const [path, text] of Object.entries(fields ?? { "": message })) {
    const own = controls.find(({ name }) => path.split(".").includes(name));
    const worded = own || !path ? text : `\`${path}\`: ${text}`;
    if (own || alone) markFault(own || alone, worded);
    else rest.push(worded);
    first ||= own || alone;
  }
  if (first) first.focus();
  return rest;
}

/**
 * `save` gets the values by name, and then the FormData. Under the key `keep`, unsaved edits outlast the page.
 * With a `version`, `save` gets it among the values, and on 412 `latest(version)` gives the other's
 * {version, text}. If it adds the fields that they `changed`, taking theirs keeps the edits to the rest.
 */
export function form({
  fields,
  submit,
  save,
  kind = "primary",
  beside = null,
  keep = "",
  version = "",
  latest = null,
}) {
  const problem = h("div.problem");
  const go = h(`button.${kind}`, { type: "submit" }, submit);
  const stamp = latest && h("input", { type: "hidden", name: "version", value: version });
  const discard = () => {
    dropDraft(keep);
    reload();
  };
  const unsaved = h("span.actions", { hidden: true }, button("Discard", discard), h("small", "Not saved yet"));
  const controls = () => [...node.querySelectorAll(".field > [name]:enabled")];

  async function attempt() {
    const blank = controls().find(({ required, value }) => required && !value.trim());
    if (blank) throw invalid(blank.name, "This must be more than spaces.");
    const data = new FormData(node);
    await save(Object.fromEntries(data), data);
    dropDraft(keep);
    unsaved.hidden = true;
  }

  async function complain(error) {
    const rest = placeFaults(controls(), error);
    fill(problem, rest.length > 0 && notice("bad", prose(rest.join("\n"))));
    if (error.status !== 412 || !latest) return;
    const theirs = await latest(stamp.value);
    const take = () => {
      if (!theirs.changed) return discard();
      for (const control of controls()) control.value = theirs.changed[control.name] ?? control.value;
      stamp.value = theirs.version;
      node.dispatchEvent(new Event("change"));
      fill(problem);
      go.focus();
    };
    const overwrite = () => {
      stamp.value = theirs.version;
      node.requestSubmit();
    };
    problem.append(
      h("pre.theirs-now", { role: "group", "aria-label": "Their version" }, theirs.text),
      h("div.actions", button("Save mine over it", overwrite, "risky"), button("Take theirs", take)),
    );
  }

  function onsubmit(event) {
    event.preventDefault();
    fill(problem);
    for (const control of controls()) markFault(control, null);
    whileBusy(go, attempt, complain);
  }

  const node = h("form.form", { onsubmit }, stamp, fields, h("footer", problem, h("div.actions", go, beside, unsaved)));
  if (keep) keepDraft(node, keep, (isEdited) => (unsaved.hidden = !isEdited));
  return node;
}

/** Once something is typed in it, the first Escape only asks. */
export function dialog(title, content) {
  let isEdited = false;
  function oncancel(event) {
    if (!isEdited) return;
    event.preventDefault();
    isEdited = false;
    fill(node.querySelector("footer > .problem"), notice("warn", "Press Escape again to drop what you typed."));
  }
  const listeners = { oncancel, onclose: () => node.remove(), oninput: () => (isEdited = true) };
  const node = h("dialog", { "aria-label": title, ...listeners }, h("h2", title));
  node.append(content(() => node.close()));
  document.body.append(node);
  node.showModal();
}

export function formDialog(title, { save, fields, submit, ...rest }) {
  dialog(title, (close) =>
    form({
      ...{ fields, submit, ...rest },
      save: async (values, data) => {
        await save(values, data);
        close();
      },
      beside: h("button", { onclick: close, autofocus: rest.kind === "danger" }, "Back"),
    }),
  );
}

/**
 * A dialog's `save` that first reads the record again. Another's change stays where the field was not edited here,
 * and is shown once where it was.
 */
export function rechecked(record, reread, save) {
  const asText = (value) => [value ?? ""].flat().join(", ").replace(/\r\n?/g, "\n");
  let shown = record;
  return async (values, data) => {
    const theirs = (await reread()) ?? record;
    const faults = {};
    for (const [name, mine] of Object.entries(values)) {
      const now = asText(theirs[name]);
      if (typeof theirs[name] === "boolean" || !(name in theirs)) continue;
      if (mine === asText(record[name])) values[name] = now;
      else if (now !== asText(shown[name]) && now !== mine)
        faults[name] = `Someone has changed this to “${now}”. Save again to replace it.`;
    }
    shown = theirs;
    if (Object.keys(faults).length) throw new Refusal("Someone has changed this.", 409, faults);
    await save(values, data);
  };
}

export function confirm(title, consequence, submit, save, ...fields) {
  formDialog(title, { fields: [h("p", consequence), fields], submit, save, kind: "danger" });
}
