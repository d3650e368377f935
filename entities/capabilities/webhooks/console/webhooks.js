// The outgoing webhooks whose events have not been delivered.

import { at, get, send } from "../core/api.js";
import { h } from "../core/dom.js";
import { count } from "../core/format.js";
import { live } from "../core/live.js";
import { badge, button, empty, facts, list, prose, row, toast, toolbar } from "../core/widgets.js";

export default async function webhooksPage({ signal }) {
  async function retry() {
    const { deliveries } = await send("POST", "api/webhooks/retry");
    toast(deliveries ? `${count(deliveries, "delivery", "deliveries")} will be tried again.` : "Nothing has failed.");
    await view.refresh();
  }

  const line = ({ entity, webhook, waiting, given_up, error }) =>
    row(`${entity} ${webhook}`, [
      h(
        "div.title",
        h("strong", webhook),
        waiting > 0 && badge(`${waiting} waiting`, "warn"),
        given_up > 0 && badge(`${given_up} given up`, "bad"),
      ),
      facts(h("a", { href: at`#/entities/${entity}/profile/yaml` }, entity)),
      error && h("p.muted", prose(error)),
    ]);

  const draw = ({ webhooks }) =>
    webhooks.length
      ? list(webhooks.map(line))
      : empty("Nothing waits to be delivered", prose("An Entity's `webhooks` settings say where its events go."));
  const view = await live(signal, () => get("api/webhooks"), draw, 5);
  return [toolbar("Events that have not reached their webhooks, and why.", button("Retry all", retry)), view.node];
}
