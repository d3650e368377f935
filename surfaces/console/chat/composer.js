// Where a message is written. Its text outlasts a reload, and stays until the bridge has stored it.

import { fill, h } from "../core/dom.js";
import { bytes, newId } from "../core/format.js";
import { icon } from "../core/icons.js";
import { iconButton } from "../core/shell.js";
import { button, notice, prose, whileBusy } from "../core/widgets.js";

const MAX_BYTES = 20_000_000; // in Base64, this fits the bridge's 32 MiB
const MAX_FILES = 10;

function encoded(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () =>
      resolve({ name: file.name, media_type: file.type || null, data: String(reader.result).split(",").at(-1) });
    reader.onerror = () => reject(new Error(`${file.name} can't be read.`));
    reader.readAsDataURL(file);
  });
}

/** `wasSent(id)` says whether the bridge has that message, as it may if only its answer was lost. */
export function composer({ key, name, wasSent, onSend, onStop }) {
  const kept = JSON.parse(sessionStorage.getItem(key));
  const draft = kept && !wasSent(kept.id) ? kept : { id: newId(), text: "" };
  let files = [];
  let id = draft.id; // the same until the message changes, so sending again after a failure can't double it
  const problem = h("div.problem");
  const chips = h("div.attachments");
  const complain = ({ message }) => fill(problem, notice("bad", prose(message)));

  function changed() {
    id = newId();
    sessionStorage.setItem(key, JSON.stringify({ id, text: input.value }));
    fill(problem);
    fill(
      chips,
      files.map((file) =>
        h(
          "button.chip",
          {
            "aria-label": `Remove ${file.name}`,
            onclick: () => {
              files = files.filter((other) => other !== file);
              changed();
            },
          },
          h("span", file.name),
          h("small", bytes(file.size)),
          icon("close"),
        ),
      ),
    );
  }

  function attach(added) {
    const all = [...files, ...added];
    if (all.length > MAX_FILES) return complain({ message: `A message may have ${MAX_FILES} files at most.` });
    if (all.reduce((sum, { size }) => sum + size, 0) > MAX_BYTES) {
      return complain({ message: `A message's files may have ${bytes(MAX_BYTES)} in all.` });
    }
    files = all;
    changed();
  }

  function take(event, transfer) {
    if (!transfer.files.length) return;
    event.preventDefault();
    attach(transfer.files);
  }

  async function submit() {
    const [text, sent] = [input.value, files];
    if (!text.trim() && !sent.length) return;
    await onSend({ id, text, files: await Promise.all(sent.map(encoded)) });
    if (input.value.startsWith(text)) input.value = input.value.slice(text.length); // what was typed meanwhile stays
    files = files.filter((file) => !sent.includes(file));
    changed();
    input.focus();
  }

  function onkeydown(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || matchMedia("(pointer: coarse)").matches) return;
    event.preventDefault();
    go.click();
  }

  const input = h("textarea", {
    rows: 1,
    autofocus: true,
    placeholder: `Message ${name}`,
    "aria-label": "Message",
    value: draft.text,
    oninput: changed,
    onpaste: (event) => take(event, event.clipboardData),
    onkeydown,
  });
  const chooser = h("input", { type: "file", multiple: true, hidden: true });
  chooser.onchange = () => {
    attach(chooser.files);
    chooser.value = "";
  };
  const go = iconButton("send", "Send", () => whileBusy(go, submit, complain));
  go.classList.add("primary");
  const stop = Object.assign(button([icon("stop"), "Stop"], onStop), { hidden: true });
  const node = h(
    "div.composer",
    { ondragover: (event) => event.preventDefault(), ondrop: (event) => take(event, event.dataTransfer) },
    problem,
    chips,
    h(
      "div.line",
      iconButton("attach", "Attach files", () => chooser.click()),
      chooser,
      input,
      stop,
      go,
    ),
  );
  return { node, showStop: (shown) => (stop.hidden = !shown) };
}
