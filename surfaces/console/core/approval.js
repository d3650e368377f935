// A call that waits for an Operator, wherever it is shown.

import { at, send } from "./api.js";
import { fill, h } from "./dom.js";
import { argumentLines } from "./format.js";
import { badge, button, facts, prose, time } from "./widgets.js";

const TONES = { approved: "good", denied: "bad" };

/** Characters that hide or reorder text are spelt out, so that what is approved is what was read. */
const visible = (text) =>
  text.replace(/[^\P{C}\n\t]/gu, (character) => `\\u{${character.codePointAt(0).toString(16)}}`);

export function approvalCard(question, me, ...about) {
  const footer = h("div.actions");
  const node = h(
    "div.approval",
    { role: "group", "aria-label": `Approval of ${question.tool}`, "data-key": question.id },
    h("h3", "Allow ", h("code", question.tool), "?"),
    facts(...about, prose(question.reason)),
    h("pre", { tabindex: 0 }, visible(argumentLines(question.arguments)) || "No arguments"),
    footer,
  );
  function settle(decision) {
    node.classList.add("settled");
    fill(footer, badge(decision, TONES[decision]));
  }
  const decide = (decision) => async () =>
    settle((await send("POST", at`api/approvals/${question.id}`, { decision })).status);
  fill(
    footer,
    me.role === "operator"
      ? [button("Approve", decide("approve"), "primary"), button("Deny", decide("deny"))]
      : badge("waiting for an Operator", "warn"),
    h("small", "Expires ", time(question.expires_at)),
  );
  return { node, settle };
}
