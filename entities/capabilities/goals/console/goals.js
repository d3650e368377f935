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

  // The fleet's own page also shows the goal of an Entity that was deleted.
  const href = ({ entity: id, task_id }) =>
    entity ? at`#/entities/${id}/goals/${task_id}` : at`#/goals/${task_id}?entity=${id}`;
  const line = (goal) =>
    row(
      goal.task_id,
      [
        h("a.objective", { href: href(goal) }, goal.objective),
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
      field("Worktree", "worktree", {
        tag: "input.mono",
        placeholder: ".",
        hint: "Optional. A repository's folder in the workspace. The goal then works on a branch of its own.",
      }),
      h(
        "div.pair",
        field("Minutes at most", "max_runtime_seconds", { type: "number", min: 1, placeholder: "360" }),
        field("Dollars at most", "max_usd", { type: "number", min: 0.01, step: 0.01, placeholder: "No limit" }),
      ),
      field("Phases at most", "max_phases", { type: "number", min: 1, placeholder: "No limit" }),
      field("Git", "git", {
        options: [
          ["none", "Read only"],
          ["commit", "May commit"],
          ["push", "May commit and push"],
        ],
      }),
    ],
    submit: "Start",
    async save({ worktree, max_runtime_seconds: minutes, max_usd, max_phases, ...terms }) {
      const { task_id } = await send("POST", at`api/entities/${id}/code-tasks`, {
        ...terms,
        worktree: worktree.trim() || undefined,
        max_runtime_seconds: minutes * 60 || undefined,
        max_usd: Number(max_usd) || undefined,
        max_phases: Number(max_phases) || undefined,
      });
      location.hash = at`#/entities/${id}/goals/${task_id}`;
    },
  });
}
