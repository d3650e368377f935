// An Entity's earlier declarations, and going back to one.

import { at, get, send } from "../core/api.js";
import { h } from "../core/dom.js";
import { moment } from "../core/format.js";
import { confirm } from "../core/forms.js";
import { badge, button, facts, list, reload, row, toast } from "../core/widgets.js";

export async function revisions({ id, name }) {
  const path = at`api/entities/${id}`;
  const all = (await get(`${path}/revisions`)).revisions.toReversed();

  const rollBack = (revision) =>
    confirm(
      `Roll back to revision ${revision}?`,
      `${name} gets that declaration and those grants again, as a new revision. Its chats and memories stay.`,
      "Roll back",
      async () => {
        const { number } = await send("POST", `${path}/rollback`, { revision });
        toast(`Rolled back, as revision ${number}.`);
        reload();
      },
    );

  const line = ({ number, at, author_name, changes, declaration, grants }, index) =>
    row(
      number,
      [
        h("div.title", h("strong", `Revision ${number}`), index === 0 && badge("in force", "good")),
        facts(at && moment(at), author_name && `by ${author_name}`, changes.join(", ")),
        declaration &&
          h(
            "details.fold",
            h("summary", "Declaration and grants"),
            h("pre", JSON.stringify({ ...declaration, grants }, null, 2)),
          ),
      ],
      index > 0 && declaration && button("Roll back", () => rollBack(number)),
    );
  return list(all.map(line));
}
