// A row of fields whose values are kept in the address.

import { withQuery } from "./api.js";
import { h } from "./dom.js";
import { form } from "./forms.js";
import { reload } from "./widgets.js";

/** `check(values)` may refuse them, before the page is left. */
export function filters(hash, fields, check, beside = null) {
  async function save(given) {
    const values = Object.fromEntries(Object.entries(given).map(([name, value]) => [name, value.trim()]));
    await check(values);
    const wanted = withQuery(hash, values);
    if (wanted === location.hash) reload();
    else location.hash = wanted;
  }
  const node = form({ fields: h("div.pair", fields), submit: "Show", save, beside, kind: "plain" });
  node.classList.add("filters");
  return node;
}
