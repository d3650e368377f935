// Every call that waits for an Operator.

import { at, get } from "../core/api.js";
import { approvalCard } from "../core/approval.js";
import { h } from "../core/dom.js";
import { person } from "../core/format.js";
import { live } from "../core/live.js";
import { empty, heading, prose, time } from "../core/widgets.js";

export default async function approvalsPage({ me, signal }) {
  function card(question) {
    const entity = h("a", { href: at`#/entities/${question.entity}` }, question.entity);
    return approvalCard(question, me, entity, `for ${person(question.person, me)}`, time(question.asked_at)).node;
  }
  const draw = ({ approvals }) =>
    approvals.length
      ? approvals.map(card)
      : empty("Nothing is waiting", prose("An Entity's `approval` settings say which calls must ask first."));
  const { node } = await live(signal, () => get("api/approvals"), draw);
  return [heading("Approvals", "Calls that wait for your decision, the oldest first."), node];
}
