// An Entity's routines and reminders.

import { at, get, send } from "../core/api.js";
import { h } from "../core/dom.js";
import { moment, newId } from "../core/format.js";
import { blame, confirm, field, formDialog, rechecked } from "../core/forms.js";
import { icon } from "../core/icons.js";
import { live } from "../core/live.js";
import { person } from "../core/names.js";
import { badge, button, empty, facts, list, prose, row, section, time, toast, toolbar } from "../core/widgets.js";

const routineFields = ({ name = "", description = "", schedule = "" }, zone) => [
  field("Name", "name", { value: name, required: true, maxlength: 100 }),
  field("What to do", "description", { tag: "textarea", rows: 4, value: description, required: true }),
  field("Schedule", "schedule", {
    value: schedule,
    required: true,
    placeholder: "every weekday at 9am",
    hint: `English or cron, in ${zone}.`,
  }),
];

export default async function routinesPage({ me, entity, signal }) {
  const base = at`api/entities/${entity.id}`;
  const change = (method, path, body) => send(method, path, body).then(view.refresh);

  /** With an id, sending it again after a lost answer makes no second one. */
  function make(title, kind, fields, timing) {
    const id = newId();
    const save = (given) => change("POST", `${base}/${kind}`, { ...given, id }).catch(blame(timing));
    formDialog(title, { fields, submit: "Create", save });
  }
  const callersZone = async () => (await get(`${base}/reminders`)).timezone;
  const newRoutine = async () => make("New routine", "routines", routineFields({}, await callersZone()), "schedule");
  async function newReminder() {
    const fields = [
      field("Message", "message", { tag: "textarea", rows: 3, required: true }),
      field("When", "when", { required: true, placeholder: "tomorrow at 9", hint: `In ${await callersZone()}.` }),
    ];
    make("New reminder", "reminders", fields, "when");
  }

  async function runNow(path) {
    await change("POST", `${path}/run`);
    if ((await get(base)).paused) toast(`It is queued, and runs once ${entity.name} is resumed.`, "warn");
    else toast("It is queued to run now. Its reply comes to the chat.");
  }

  const reread = (kind, id) => async () => (await get(`${base}/${kind}`))[kind].find((it) => it.id === id);

  function routineRow(routine, zone) {
    const path = base + at`/routines/${routine.id}`;
    const last = routine.runs.toSorted((a, b) => a.due_at - b.due_at).at(-1);
    const edit = () =>
      formDialog("Edit the routine", {
        fields: routineFields(routine, routine.origin.timezone ?? zone),
        submit: "Save",
        // The same schedule again would restart its count.
        save: rechecked(routine, reread("routines", routine.id), (given) =>
          change("PATCH", path, {
            ...given,
            schedule: given.schedule === routine.schedule ? null : given.schedule,
          }).catch(blame("schedule")),
        ),
      });
    return row(
      routine.id,
      [
        h(
          "div.title",
          h("h3", routine.name),
          routine.enabled ? badge("on", "good") : badge("off"),
          last?.status === "failed" && badge("last run failed", "bad"),
        ),
        h("p.text", routine.description),
        facts(
          routine.schedule,
          routine.next_at && ["next ", time(routine.next_at)],
          last && [`last run ${last.status} `, time(last.due_at)],
          ["for ", person(routine.origin.person, me)],
        ),
        last?.error && h("p.muted", prose(last.error)),
      ],
      me.role === "operator" && button("Run now", () => runNow(path)),
      button(routine.enabled ? "Turn off" : "Turn on", () => change("PATCH", path, { enabled: !routine.enabled })),
      button("Edit", edit),
      button(
        "Delete",
        () =>
          confirm(`Delete ${routine.name}?`, "A run that is under way finishes.", "Delete", () =>
            change("DELETE", path),
          ),
        "risky",
      ),
    );
  }

  function reminderRow({ id, message, due_at, origin }, zone) {
    const path = base + at`/reminders/${id}`;
    const edit = () =>
      formDialog("Edit the reminder", {
        fields: [
          field("Message", "message", { tag: "textarea", rows: 3, value: message, required: true }),
          field("New time", "when", {
            placeholder: "tomorrow at 9",
            hint: `In ${zone}. Leave this empty to keep ${moment(due_at, zone)}.`,
          }),
        ],
        submit: "Save",
        save: rechecked({ message }, reread("reminders", id), ({ message, when }) =>
          change("PATCH", path, { message, when: when.trim() || null }).catch(blame("when")),
        ),
      });
    return row(
      id,
      [
        h("p.text", message),
        facts(time(due_at), `${moment(due_at, zone)} ${zone}`, ["for ", person(origin.person, me)]),
      ],
      button("Edit", edit),
      button(
        "Delete",
        () => confirm("Delete this reminder?", message, "Delete", () => change("DELETE", path)),
        "risky",
      ),
    );
  }

  const draw = ([{ routines, timezone }, { reminders, timezone: ownZone }]) => [
    section(
      "Routines",
      routines.length
        ? list(routines.map((routine) => routineRow(routine, timezone)))
        : empty(
            "No routines",
            prose(
              "Press New routine. With `automations` granted, you can also ask in the chat: “Every weekday at 8, sum up the news.”",
            ),
          ),
    ),
    section(
      "Reminders",
      reminders.length
        ? list(reminders.map((reminder) => reminderRow(reminder, ownZone)))
        : empty(
            "No reminders",
            prose(
              "Press New reminder. With `reminders` granted, you can also ask in the chat: “Remind me in an hour to stretch.”",
            ),
          ),
    ),
  ];
  const view = await live(signal, () => Promise.all([get(`${base}/routines`), get(`${base}/reminders`)]), draw, 5);
  return [
    toolbar(
      "A routine is work that comes round again. A reminder is one message, delivered as it is.",
      button([icon("plus"), "New routine"], newRoutine),
      button([icon("plus"), "New reminder"], newReminder),
    ),
    view.node,
  ];
}
