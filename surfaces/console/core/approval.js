// A call that waits for approval, wherever it is shown.

import { at, send } from "./api.js";
import { fill, h } from "./dom.js";
import { argumentLines, roleName } from "./format.js";
import { badge, button, facts, prose, time } from "./widgets.js";

const TONES = { approved: "good", denied: "bad" };
/** A card that has just appeared takes no click, which was meant for what was there before. */
const READING_MS = 700;
const firstShown = new Map();

export const askedBy = (name, role) => [
  "asked by ",
  h("strong", name),
  role && name !== roleName(role) && ` (${roleName(role)})`,
];

/** Characters that hide or reorder text are spelt out, so that what is approved is what was read. */
const visible = (text) =>
  text.replace(/[^\P{C}\n\t]/gu, (character) => `\\u{${character.codePointAt(0).toString(16)}}`);

export function approvalCard(question, mayDecide, ...about) {
  const footer = h("div.actions");
  const node = h(
    "div.approval",
    { role: "group", "aria-label": `Approval of ${question.tool}`, "data-key": question.id, tabindex: -1 },
    h("strong", "Allow ", h("code", question.tool), "?"),
    facts(...about, prose(question.reason)),
    h("pre", visible(argumentLines(question.arguments)) || "No arguments"),
    footer,
  );
  /** The card keeps its height, so that nothing below it moves. */
  function settle(decision) {
    if (footer.contains(document.activeElement)) node.focus({ preventScroll: true });
    footer.style.minHeight = `${footer.getBoundingClientRect().height}px`;
    node.classList.add("settled");
    fill(footer, badge(decision, TONES[decision]));
  }
  const decide = (decision) => async () =>
    settle((await send("POST", at`api/approvals/${question.id}`, { decision })).status);
  const buttons = [button("Approve", decide("approve"), "primary"), button("Deny", decide("deny"))];
  if (!firstShown.has(question.id)) firstShown.set(question.id, performance.now());
  const left = firstShown.get(question.id) + READING_MS - performance.now();
  for (const each of left > 0 ? buttons : []) {
    each.ariaDisabled = "true";
    setTimeout(() => (each.ariaDisabled = null), left);
  }
  fill(
    footer,
    mayDecide ? buttons : badge("waiting for approval", "warn"),
    h("small", "Expires ", time(question.expires_at)),
  );
  return { node, settle };
}
