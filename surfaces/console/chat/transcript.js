// Turns a conversation's events and live text into what the person reads.

import { approvalCard, askedBy } from "../core/approval.js";
import { fill, h } from "../core/dom.js";
import { argumentLines, moment } from "../core/format.js";
import { person } from "../core/names.js";
import { badge, failureBadge, notice, prose, time } from "../core/widgets.js";
import { attachments } from "./files.js";
import { showMarkdown } from "./markdown.js";

const unheard = ({ text, files }, remark) =>
  h("div.message.mine.queued", h("p.bubble", [text, ...files].filter(Boolean).join("\n")), h("small", remark));

export class Transcript {
  #log = h("div.log", { role: "log", "aria-label": "Messages" });
  #activity = h("div.activity", { role: "img", "aria-label": "Working", hidden: true }, h("i"), h("i"), h("i"));
  #status = h("div.aside", { role: "status", hidden: true });
  #queue = h("div.log");
  #queued = new Map(); // by turn: messages that are stored, and whose turns have not begun
  #reset = h("div.aside", { hidden: true }, "It starts over once the turns before have ended");
  #seen = new Set();
  #begun = new Set();
  #active = null;
  #asker = null;
  #decided = {}; // by approval: decisions of which the turn may not have taken note yet
  #drafts = new Map(); // by turn
  #calls = new Map(); // by call: those that have no result yet
  #questions = new Map(); // by approval: those that are open

  /** `lookUp(turn)` gives the message of a turn that never began. */
  constructor(entity, me, lookUp) {
    this.entity = entity;
    this.me = me;
    this.lookUp = lookUp;
    this.onChange = () => {};
    this.node = h("div.transcript", this.#log, this.#activity, this.#status, this.#queue, this.#reset);
  }

  /** The turn that Stop would cancel. */
  get running() {
    return this.#active ?? this.#queued.keys().next().value;
  }

  has(turn) {
    return this.#seen.has(turn) || this.#queued.has(turn);
  }

  queue(message) {
    if (this.has(message.id)) return;
    this.#queued.set(message.id, this.#queue.appendChild(unheard(message, "Queued")));
    this.onChange();
  }

  /** What the inbox holds, and no event tells yet. */
  takeInbox({ messages, resets, decided }) {
    for (const message of messages) this.queue(message);
    this.#reset.hidden = resets.every((id) => this.#seen.has(id));
    this.#decided = decided;
    for (const [id, decision] of Object.entries(decided)) this.#questions.get(id)?.settle(decision);
  }

  take(frame) {
    if (frame.type === "turn_ended" && frame.status !== "done" && !this.#begun.has(frame.turn)) this.#neverBegan(frame);
    if (!["notice", "turn_ended"].includes(frame.type)) this.#begun.add(frame.turn);
    if (frame.type !== "notice") {
      this.#seen.add(frame.turn);
      this.#queued.get(frame.turn)?.remove();
      this.#queued.delete(frame.turn);
    }
    if (["message", "delta", "assistant", "tool_result"].includes(frame.type)) this.#active = frame.turn;
    this.#status.hidden = frame.type !== "status";
    this.#show(frame);
    this.#activity.hidden = !this.#active || this.#questions.size > 0;
    this.onChange();
  }

  dropDrafts() {
    for (const { node } of this.#drafts.values()) node.remove();
    this.#drafts.clear();
  }

  #show(frame) {
    switch (frame.type) {
      case "message":
        this.#asker = frame;
        return this.#add(
          h(
            "div.message.mine",
            { title: moment(frame.at) },
            frame.name && frame.person !== this.me.person && h("small", frame.name),
            frame.text && h("p.bubble", frame.text),
            attachments(this.entity, frame),
          ),
        );
      case "delta":
        return this.#extend(frame);
      case "status":
        return fill(this.#status, frame.text);
      case "delayed":
        return this.#add(notice("warn", prose(frame.reason)));
      case "reset":
        return this.dropDrafts();
      case "assistant":
        return this.#replied(frame);
      case "said":
      case "notice":
        return this.#add(
          h(
            `div.message.${frame.type === "notice" ? "aside-note" : "theirs"}`,
            { title: moment(frame.at) },
            frame.type === "notice" && !frame.markdown
              ? h("p.text", frame.text)
              : showMarkdown(h("div.markdown"), frame.text),
            attachments(this.entity, frame),
          ),
        );
      case "tool_result":
        return this.#finished(frame);
      case "tools_requested":
        return this.#requested(frame);
      case "approval_asked":
        return this.#asked(frame);
      case "approval_decided":
        this.#questions.get(frame.approval)?.settle(frame.decision);
        return this.#questions.delete(frame.approval);
      case "compacted":
        this.#reset.hidden ||= !frame.summary;
        return this.#add(h("div.aside", frame.summary ? "Older messages were summarised" : "Started over"));
      case "inherited":
        return this.#inherited(frame);
      case "turn_ended":
        return this.#ended(frame);
    }
  }

  #add(node) {
    return this.#log.appendChild(node);
  }

  #newReply() {
    return this.#add(h("div.message.theirs.markdown", { "aria-busy": "true" }));
  }

  #extend({ turn, text }) {
    const draft = this.#drafts.get(turn) ?? { node: this.#newReply(), text: "" };
    this.#drafts.set(turn, draft);
    showMarkdown(draft.node, (draft.text += text));
  }

  #replied({ turn, text, calls }) {
    if (text.trim()) {
      showMarkdown(this.#drafts.get(turn)?.node ?? this.#newReply(), text).ariaBusy = null;
      this.#drafts.delete(turn);
    }
    this.dropDrafts();
    for (const call of calls) this.#calls.set(call.id, this.#fold(call.name, argumentLines(call.arguments)));
  }

  #fold(tool, given) {
    const state = h("span", badge("pending", "accent"));
    const summary = h("summary", h("code", tool), h("span.gist", given.slice(0, 200)), state);
    return { node: this.#add(h("details.fold", summary, given && h("pre", given))), state, tool };
  }

  #requested({ calls, expires_at }) {
    for (const { node, state, tool } of this.#calls.values()) {
      if (!calls.some(({ name }) => name === tool)) continue;
      fill(state, badge("waiting for the caller", "warn"));
      node.append(
        h("p.muted.asked", "The program that sent the message runs it. The wait ends ", time(expires_at), "."),
      );
    }
  }

  #finished(result) {
    const { node, state } = this.#calls.get(result.call_id) ?? this.#fold(result.tool, "");
    this.#calls.delete(result.call_id);
    fill(state, result.is_error ? failureBadge(result.text) : badge("done", "good"));
    node.querySelector(".asked")?.remove();
    node.append(h("pre", argumentLines(result.text) || "No output"), attachments(this.entity, result) || "");
  }

  #inherited(passage) {
    if (passage.role === "note") return this.#add(h("div.aside", passage.text));
    this.#show({ ...passage, type: passage.role === "user" ? "message" : "assistant" });
    passage.results.forEach((result) => this.#finished(result));
  }

  #asked(event) {
    const { name, person: id, role } = this.#asker ?? {};
    const asker = id && askedBy(name ?? person(id, this.me), role);
    const card = approvalCard({ ...event, id: event.approval }, this.me.role === "operator", asker);
    if (event.approval in this.#decided) card.settle(this.#decided[event.approval]);
    this.#questions.set(event.approval, card);
    this.#add(card.node);
  }

  /** No event holds its words. */
  async #neverBegan({ turn }) {
    const place = this.#add(h("div", { hidden: true }));
    const message = await this.lookUp(turn).catch(() => null);
    place.replaceWith(message ? unheard(message, `${this.entity.name} did not get this`) : "");
  }

  #ended({ turn, status, error }) {
    if (turn === this.#active) {
      this.#active = null;
      this.dropDrafts();
      for (const [id, card] of this.#questions) card.settle(this.#decided[id] ?? "withdrawn");
      this.#questions.clear();
    }
    if (status === "failed") this.#add(notice("bad", prose(error ?? "The turn failed.")));
    if (status === "cancelled") this.#add(h("div.aside", "Stopped"));
  }
}
