// One coding goal as it goes: its phases, its evidence and its diff.

import { at, get, ifMissing, send } from "../core/api.js";
import { approvalCard, askedBy } from "../core/approval.js";
import { h } from "../core/dom.js";
import { argumentLines, count, dollars, number } from "../core/format.js";
import { confirm, field, formDialog } from "../core/forms.js";
import { live } from "../core/live.js";
import { badge, button, facts, failureBadge, heading, notice, prose, section, time } from "../core/widgets.js";

const WORKING = ["queued", "running", "verifying"];
const RESUMABLE = ["paused", "blocked", "failed", "cancelled"];
const TONES = {
  complete: "good",
  running: "accent",
  verifying: "accent",
  failed: "bad",
  blocked: "warn",
  paused: "warn",
};
const SIX_HOURS = 21_600;
const RECEIPTS = 50;
const MAX_DIFF_LINES = 5000;

export const statusBadge = ({ status, approval }) =>
  approval ? badge("needs approval", "warn") : badge(status, TONES[status]);

export default async function goalPage({ entity, rest: [id], query, signal }) {
  const path = at`code-tasks/${id}`;
  const whose = { entity: entity?.id ?? query.get("entity") };
  let isDeleted = false;
  let wanted = RECEIPTS;
  let known = {};

  /** The receipts and the diff are read only when the record has changed. */
  async function load() {
    const goal = await get(path, whose);
    isDeleted = !entity && !(await get(at`api/entities/${goal.entity}`).catch(ifMissing(null)));
    const stamp = `${goal.revision} ${wanted}`;
    if (stamp !== known.stamp) {
      const after = Math.max(0, goal.receipts_total - wanted);
      const [{ receipts }, { diff }] = await Promise.all([
        get(`${path}/receipts`, { ...whose, after, limit: wanted }),
        get(`${path}/diff`, whose),
      ]);
      known = { stamp, receipts, diff };
    }
    const question = goal.approval && (await get("api/approvals")).approvals.find(({ id }) => id === goal.approval);
    return { goal, question, ...known };
  }

  const order = (verb) => (body) => send("POST", `${path}/${verb}`, body, whose).then(view.refresh);
  const instructions = (options) => field("Instructions", "instructions", { tag: "textarea", rows: 4, ...options });
  const steer = () =>
    formDialog("Steer the goal", {
      fields: instructions({ required: true, hint: "It hears them at its next step." }),
      submit: "Steer",
      save: order("steer"),
    });
  const resume = ({ terms, remaining_seconds }) =>
    formDialog("Resume the goal", {
      fields: [
        instructions({ hint: "Optional." }),
        field("Minutes to add", "additional_seconds", {
          type: "number",
          min: 0,
          required: true,
          value: Math.max(0, Math.round(((terms.max_runtime_seconds ?? SIX_HOURS) - remaining_seconds) / 60)),
          hint: "Its limits on phases and spend start again too.",
        }),
      ],
      submit: "Resume",
      save: (given) => order("resume")({ ...given, additional_seconds: given.additional_seconds * 60 }),
    });
  const cancel = () =>
    confirm(
      "Cancel this goal?",
      "Its changes so far stay in the workspace, and it can be resumed.",
      "Cancel the goal",
      order("cancel"),
    );

  function more() {
    wanted = Math.min(wanted * 4, 1000);
    return view.refresh();
  }

  const draw = ({ goal, question, receipts, diff }) => [
    h(
      "div.card.padded.stack",
      h(
        "div.toolbar",
        h("div.lead.title", { role: "status" }, statusBadge(goal), h("code", goal.task_id.slice(0, 8))),
        !isDeleted && [
          WORKING.includes(goal.status) && button("Steer", steer),
          RESUMABLE.includes(goal.status) && button("Resume goal", () => resume(goal), "primary"),
          [...WORKING, "paused", "blocked"].includes(goal.status) && button("Cancel goal", cancel, "risky"),
        ],
      ),
      h("h2.text", goal.objective),
      isDeleted && notice("plain", `Its Entity, ${goal.entity}, was deleted, so this goal can only be read.`),
      goal.reason && notice("warn", prose(goal.reason)),
      terms(goal),
      facts(
        !entity && !isDeleted && h("a", { href: at`#/entities/${goal.entity}/goals` }, goal.entity),
        ["Started ", time(goal.created_at)],
        count(goal.phase, "phase"),
        spent(goal),
        `${Math.max(0, Math.round(goal.remaining_seconds / 60))} min of its allowance left`,
      ),
    ),
    question && approvalCard(question, true, askedBy(question.name, question.role)).node,
    goal.approval && !question && notice("warn", "A call waits for someone else's approval."),
    section("Phases", phases(goal)),
    section(
      "Evidence",
      receipts.length
        ? h(
            "div.folds",
            receipts.map((receipt) => receiptFold(receipt, goal, receipts)),
          )
        : h("p.muted", "Each tool call will leave a receipt here."),
      receipts.length < Math.min(goal.receipts_total, 1000) && h("div", button("Show earlier receipts", more, "small")),
    ),
    section("Changes", changes(goal.changes, diff)),
  ];

  const view = await live(signal, load, draw, 1.5);
  return [!entity && heading("Goal"), view.node];
}

function spent({ spent, limit, spent_at_resume: before }) {
  const share = (key, shown) => shown(spent[key]) + (limit[key] ? ` of ${shown(before[key] + limit[key])}` : "");
  const parts = [`${share("calls", number)} model calls`, `${share("tokens", number)} tokens`];
  return [...parts, ...(limit.usd ? [share("usd", dollars)] : [])].join(" · ");
}

function terms(goal) {
  const given = {
    "Done when": goal.success_criteria !== goal.objective && goal.success_criteria,
    Check: goal.check_command && h("code", goal.check_command),
    Branch: goal.branch && h("code", goal.status === "complete" ? `git merge ${goal.branch}` : goal.branch),
    Guidance: goal.amendments.join("\n"),
    Summary: goal.summary,
    Next: goal.status !== "complete" && goal.next_steps,
  };
  return h(
    "dl.terms",
    Object.entries(given).map(([name, value]) => value && [h("dt", name), h("dd.text", value)]),
  );
}

function phases(goal) {
  const entry = (kind, { phase, mode }, outcome, ...rest) =>
    h(`li.${kind}`, h("div.title", h("strong", `Phase ${phase}`), h("span.muted", mode), outcome), rest);
  const ended = goal.phase_log.map((it) =>
    entry("ended", it, [badge(it.outcome, TONES[it.outcome]), h("small", time(it.ended_at))], h("p.text", it.summary)),
  );
  const doing = goal.executing_tool ? ["Running ", h("code", goal.executing_tool)] : goal.last_said;
  const current = goal.step?.begun && entry("current", goal, badge("under way", "accent"), h("p.text", doing));
  return ended.length || current ? h("ol.phases", ended, current) : h("p.muted", "None has begun.");
}

/** A goal with a check is proved by the check's last run, and one without by what the verifier cites. */
function proofBadge(receipt, goal, receipts) {
  const isCited = goal.completion_evidence.includes(receipt.id);
  if (!goal.check_command) return isCited && badge("proves it", "good");
  const isLastCheck = receipt === receipts.findLast(({ by_populace }) => by_populace);
  if (isLastCheck && goal.status === "complete") return badge("proves it", "good");
  return receipt.by_populace ? badge("the check") : isCited && badge("cited by the verifier");
}

function receiptFold(receipt, goal, receipts) {
  const given = argumentLines(receipt.arguments);
  return h(
    "details.fold",
    { "data-key": receipt.id },
    h(
      "summary",
      h("small", receipt.id),
      h("code", receipt.tool),
      h("span.gist", given.slice(0, 200)),
      receipt.outdated ? badge("out of date") : proofBadge(receipt, goal, receipts),
      !receipt.success &&
        (receipt.exit_code ? badge(`exit ${receipt.exit_code}`, "bad") : failureBadge(receipt.result)),
    ),
    h("pre", given),
    h("pre", argumentLines(receipt.result)),
  );
}

function changes({ total, added, removed, files }, diff) {
  if (!total) return h("p.muted", "No file had changed when the last phase ended.");
  const lines = diff.trimEnd().split("\n");
  let left = 0; // of the hunk's old and new lines, by which alone a line is told from a file's header
  function kind(line) {
    const hunk = line.match(/^@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@/);
    if (hunk) {
      left = Number(hunk[1] ?? 1) + Number(hunk[2] ?? 1);
      return "hunk";
    }
    if (line.startsWith("\\")) return "same";
    if (left <= 0) return "file";
    left -= line.startsWith(" ") ? 2 : 1;
    return { "+": "added", "-": "removed" }[line[0]] ?? "same";
  }
  return [
    facts(
      count(total, "file"),
      `${added} added`,
      `${removed} removed`,
      total > files.length && `in the first ${files.length}`,
    ),
    h(
      "pre.diff",
      { "data-key": "diff" },
      h(
        "div",
        lines.slice(0, MAX_DIFF_LINES).map((line) => h(`span.${kind(line)}`, `${line}\n`)),
      ),
    ),
    lines.length > MAX_DIFF_LINES && h("small", `${count(lines.length - MAX_DIFF_LINES, "more line")} not shown.`),
  ];
}
