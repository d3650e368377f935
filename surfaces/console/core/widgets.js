// The small parts that every page is made of.

import { fill, h } from "./dom.js";
import { moment, relative } from "./format.js";

const TOAST_MS = 6000;

/** `tone` is good, warn, bad, accent or plain. */
export const badge = (text, tone = "plain") => h(`span.badge.${tone}`, text);
export const notice = (tone, ...content) => h(`div.notice.${tone}`, { role: tone === "bad" && "alert" }, content);
export const empty = (title, ...help) =>
  h("div.empty", title instanceof Node ? title : h("strong", title), h("p", help));
export const reload = () => dispatchEvent(new Event("hashchange"));
export const time = (seconds) => h("time", { title: moment(seconds) }, relative(seconds));
export const list = (rows) => h("ul.card.rows", rows);
export const section = (title, ...content) => h("section", { "aria-label": title }, h("h2", title), content);
export const toolbar = (lead, ...actions) => h("div.toolbar", h("div.lead", lead), h("div.actions", actions));

/** The bridge's messages put commands and keys between backticks. */
export const prose = (text) => text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", part) : part));

export const heading = (title, about, ...actions) =>
  h("header.heading", h("div.lead", h("h1", title), about && h("p", about)), h("div.actions", actions));

export const row = (key, content, ...actions) =>
  h("li", { "data-key": key }, h("div.lead", content), h("div.actions", actions));

export const facts = (...items) =>
  h(
    "p.facts",
    items.filter(Boolean).map((item) => h("span", item)),
  );

export function avatar({ id, name }) {
  const node = h("span.avatar", { "aria-hidden": "true" }, [...name][0]?.toUpperCase());
  node.style.setProperty(
    "--hue",
    [...id].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 360, 7),
  );
  return node;
}

export function stateBadge({ state, paused, coding }) {
  if (paused) return badge("paused", "warn");
  return coding ? badge("at work on a goal", "accent") : badge(state, state === "awake" ? "good" : "plain");
}

/** A call that was cut off may have had its effect all the same. */
export function failureBadge(text, label = "failed") {
  return /outcome (of this call )?is unknown/.test(text) ? badge("outcome unknown", "warn") : badge(label, "bad");
}

/** Each row is a list of cells. The columns from `numeric` on hold numbers. */
export function table(label, columns, rows, numeric = Infinity) {
  const cells = (tag, row) => row.map((cell, index) => h(index < numeric ? tag : `${tag}.number`, cell));
  const body = h(
    "tbody",
    rows.map((row) => h("tr", cells("td", row))),
  );
  return h(
    "div.card.wide",
    { role: "group", "aria-label": label, tabindex: 0 },
    h("table.figures", h("thead", h("tr", cells("th", columns))), body),
  );
}

export const totals = (figures) =>
  h(
    "dl.totals",
    Object.entries(figures).map(([name, value]) => h("div.card", h("dt", name), h("dd", value))),
  );

export function toast(text, tone = "good") {
  const node = h(`div.toast.${tone}`, prose(text));
  fill(document.getElementById("toasts"), node);
  setTimeout(() => node.remove(), TOAST_MS);
}

/** Runs `work` unless `control` is already busy. It is not disabled meanwhile, which would drop the focus. */
export async function whileBusy(control, work, onFailure = (error) => toast(error.message, "bad")) {
  if (control.ariaBusy === "true" || control.ariaDisabled === "true") return;
  control.ariaBusy = "true";
  try {
    await work();
  } catch (error) {
    onFailure(error);
  } finally {
    control.ariaBusy = null;
  }
}

export function button(label, work, kind = "plain") {
  return h(`button.${kind}`, { onclick: (event) => whileBusy(event.currentTarget, work) }, label);
}

/** Browsers give the clipboard only to https and localhost. Elsewhere the text can still be selected. */
export function copyButton(text, label = "Copy") {
  const copy = () => navigator.clipboard.writeText(text).then(() => toast("Copied."));
  return navigator.clipboard && button(label, copy, "small");
}
