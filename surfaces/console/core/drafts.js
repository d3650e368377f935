// What is typed into a form and not yet saved. It lasts as long as the browser's tab, but for secrets.

const isKept = (control) => control.name && !control.matches("[type=password], [data-secret], :disabled");

function valuesOf(form) {
  const values = {};
  for (const control of [...form.elements].filter(({ name }) => name)) {
    values[control.name] ??= [];
    if (isKept(control) && (control.type !== "checkbox" || control.checked)) values[control.name].push(control.value);
  }
  return values;
}

function restore(form, draft) {
  const controls = [...form.elements].filter(({ name }) => name in draft);
  for (const control of controls) {
    if (control.type !== "checkbox") control.value = draft[control.name][0] ?? "";
    else if (!control.disabled) control.checked = draft[control.name].includes(control.value);
  }
  for (const control of controls) control.dispatchEvent(new Event("change", { bubbles: true }));
}

export const hasDraft = (key) => `draft ${key}` in sessionStorage;
export const dropDraft = (key) => sessionStorage.removeItem(`draft ${key}`);

/** A field named `version` is kept with the edits, so that the bridge can still tell if they are out of date. */
export function keepDraft(form, key, onChange) {
  const initial = valuesOf(form);
  function save() {
    const values = valuesOf(form);
    const isEdited = (name) => name !== "version" && JSON.stringify(values[name]) !== JSON.stringify(initial[name]);
    const edits = Object.entries(values).filter(([name]) => isEdited(name));
    const draft = { ...Object.fromEntries(edits), version: values.version };
    if (edits.length) sessionStorage.setItem(`draft ${key}`, JSON.stringify(draft));
    else dropDraft(key);
    onChange(edits.length > 0);
  }
  if (hasDraft(key)) restore(form, JSON.parse(sessionStorage.getItem(`draft ${key}`)));
  for (const type of ["input", "change"]) form.addEventListener(type, save);
  save();
}
