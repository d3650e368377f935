// Every call that waits for a decision. Cards are only added, at the end, so that a click lands where it was aimed.

import { at, get, withQuery } from "../core/api.js";
import { approvalCard, askedBy } from "../core/approval.js";
import { h } from "../core/dom.js";
import { live } from "../core/live.js";
import { conversationName } from "../core/names.js";
import { button, empty, heading, prose, reload, time } from "../core/widgets.js";

export default async function approvalsPage({ me, signal }) {
  const cards = new Map();
  const none = empty(
    "Nothing is waiting",
    me.role === "operator"
      ? prose("An Entity's `approval` settings say which calls must ask first.")
      : "Others' calls come here for the Entities on which an Operator has made you an approver.",
  );
  const all = h("div.stack", none);

  function card(question) {
    const { entity, conversation, owner } = question;
    const place = [entity, ", in ", conversationName(entity, conversation)];
    const href = withQuery(at`#/entities/${entity}/chat`, { conversation, person: owner });
    return approvalCard(
      question,
      true,
      askedBy(question.name, question.role),
      me.role === "operator" ? h("a", { href }, place) : place,
      time(question.asked_at),
    );
  }

  function take({ approvals }) {
    const open = new Set(approvals.map(({ id }) => id));
    for (const [id, { node, settle }] of cards) {
      if (!open.has(id) && !node.matches(".settled")) settle("no longer waiting");
    }
    for (const question of approvals.filter(({ id }) => !cards.has(id))) {
      all.append(cards.set(question.id, card(question)).get(question.id).node);
    }
    none.hidden = cards.size > 0;
  }

  const { node } = await live(signal, () => get("api/approvals"), take);
  const about = "Calls that wait for your decision, the oldest first.";
  return [heading("Approvals", about, button("Clear the decided", reload)), all, node];
}
