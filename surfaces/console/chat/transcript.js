// Turns a conversation's events and live text into what the person reads.

import { approvalCard } from "../core/approval.js";
import { fill, h } from "../core/dom.js";
import { argumentLines, moment } from "../core/format.js";
import { badge, notice, prose } from "../core/widgets.js";
import { attachments } from "./files.js";
import { showMarkdown } from "./markdown.js";

export class Transcript {
  #log = h("div.log", { role: "log", "aria-label": "Messages" });
  #activity = h("div.activity", { role: "img", "aria-label": "Working", hidden: true }, h("i"), h("i"), h("i"));
  #status = h("div.aside", { role: "status", hidden: true });
  #queue = h("div.log");
  #queued = new Map(); // by turn: messages that are stored, and whose turns have not begun
  #seen = new Set();
  #active = null;
  #drafts = new Map(); // by turn
  #calls = new Map(); // by call: those that have no result yet
  #questions = new Map(); // by approval: those that are open

  constructor(entity, me, onChange) {
    this.entity = entity;
    this.me = me;
    this.onChange = onChange;
    this.node = h("div.transcript", this.#log, this.#activity, this.#status, this.#queue);
  }

  /** The turn that Stop would cancel. */
  get running() {
    return this.#active ?? this.#queued.keys().next().value;
  }

  queue({ id, text, files }) {
    if (this.#seen.has(id) || this.#queued.has(id)) return;
    const node = h(
      "div.message.mine.queued",
      h("p.bubble", [text, ...files].filter(Boolean).join("\n")),
      h("small", "Queued"),
    );
    this.#queued.set(id, this.#queue.appendChild(node));
    this.onChange();
  }

  take(frame) {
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
        return this.#add(
          h(
            "div.message.mine",
            { title: moment(frame.at) },
            frame.name && h("small", frame.name),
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
            showMarkdown(h("div.markdown"), frame.text),
            attachments(this.entity, frame),
          ),
        );
      case "tool_result":
        return this.#finished(frame);
      case "approval_asked":
        return this.#asked(frame);
      case "approval_decided":
        this.#questions.get(frame.approval)?.settle(frame.decision);
        return this.#questions.delete(frame.approval);
      case "compacted":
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
    return { node: this.#add(h("details.fold", summary, given && h("pre", given))), state };
  }

  #finished(result) {
    const { node, state } = this.#calls.get(result.call_id) ?? this.#fold(result.tool, "");
    this.#calls.delete(result.call_id);
    fill(state, result.is_error ? badge("failed", "bad") : badge("done", "good"));
    node.append(h("pre", result.text || "No output"), attachments(this.entity, result) || "");
  }

  #inherited(passage) {
    if (passage.role === "note") return this.#add(h("div.aside", passage.text));
    this.#show({ ...passage, type: passage.role === "user" ? "message" : "assistant" });
    passage.results.forEach((result) => this.#finished(result));
  }

  #asked(event) {
    const card = approvalCard({ ...event, id: event.approval }, this.me);
    this.#questions.set(event.approval, card);
    this.#add(card.node);
  }

  #ended({ turn, status, error }) {
    if (turn === this.#active) {
      this.#active = null;
      this.dropDrafts();
      for (const card of this.#questions.values()) card.settle("withdrawn");
      this.#questions.clear();
    }
    if (status === "failed") this.#add(notice("bad", prose(error ?? "The turn failed.")));
    if (status === "cancelled") this.#add(h("div.aside", "Stopped"));
  }
}
