// The coding goals of the fleet, or of one Entity.

import { at, get, send } from "../core/api.js";
import { h } from "../core/dom.js";
import { field, formDialog } from "../core/forms.js";
import { icon } from "../core/icons.js";
import { live } from "../core/live.js";
import { button, empty, facts, heading, list, notice, prose, row, time, toolbar } from "../core/widgets.js";
import goalPage, { statusBadge } from "./goal.js";

const LATEST = 200;

export default async function goalsPage(context) {
  const { entity, rest, signal } = context;
  if (rest.length) return goalPage(context);

  const line = (goal) =>
    row(
      goal.task_id,
      [
        h("a.objective", { href: at`#/entities/${goal.entity}/goals/${goal.task_id}` }, goal.objective),
        facts(
          !entity && goal.entity,
          h("code", goal.task_id.slice(0, 8)),
          `phase ${goal.phase}`,
          time(goal.updated_at),
          goal.reason,
        ),
      ],
      statusBadge(goal),
    );

  const draw = ({ tasks, damaged }) => [
    damaged.map(({ entity, file, problem }) =>
      notice("warn", `A record of ${entity}, ${file}, was set aside: ${problem}`),
    ),
    tasks.length
      ? list(tasks.toReversed().map(line))
      : empty(
          "No goals yet",
          prose(
            "Grant an Entity `code_task` and `sandbox`. Then ask it in the chat, or press New goal in its Goals tab.",
          ),
        ),
    tasks.length === LATEST && h("small", prose(`These are the latest ${LATEST}. \`populace goals\` lists more.`)),
  ];

  const { node } = await live(signal, () => get("code-tasks", { entity: entity?.id, limit: LATEST }), draw);
  const about = "Coding work that goes on in phases until it is verified.";
  return [
    entity
      ? toolbar(
          about,
          button([icon("plus"), "New goal"], () => start(entity), "primary"),
        )
      : heading("Goals", about),
    node,
  ];
}

function start({ id }) {
  formDialog("New goal", {
    fields: [
      field("Objective", "objective", {
        tag: "textarea",
        rows: 4,
        required: true,
        hint: "What to do, in which folder, and whether to publish.",
      }),
      field("Success criteria", "success_criteria", {
        tag: "textarea",
        rows: 2,
        hint: "Optional. How to tell that it is done.",
      }),
      field("Check command", "check_command", {
        tag: "input.mono",
        placeholder: "pytest -q",
        hint: "Optional. It must exit 0 for the goal to be complete.",
      }),
      field("Git", "git", {
        options: [
          ["none", "Read only"],
          ["commit", "May commit"],
          ["push", "May commit and push"],
        ],
      }),
    ],
    submit: "Start",
    async save(values) {
      const { task_id } = await send("POST", at`api/entities/${id}/code-tasks`, values);
      location.hash = at`#/entities/${id}/goals/${task_id}`;
    },
  });
}
