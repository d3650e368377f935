// A conversation. The page keeps nothing that matters: the log, the inbox and the live text come from the bridge.

import { composer } from "../chat/composer.js";
import { scrolling } from "../chat/scrolling.js";
import { Transcript } from "../chat/transcript.js";
import { at, get, send, withQuery } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { localZone } from "../core/format.js";
import { confirm, field, formDialog } from "../core/forms.js";
import { live } from "../core/live.js";
import { conversationName, person } from "../core/names.js";
import { remember } from "../core/place.js";
import { follow } from "../core/socket.js";
import { button, empty, notice } from "../core/widgets.js";

const EVENTS = 200;
const MAX_EVENTS = 10_000;

/** An address that names no conversation opens the one that was open last. */
export default function chatPage(context) {
  const key = `conversation ${context.entity.id}`;
  const query = context.query.size ? context.query : new URLSearchParams(sessionStorage.getItem(key) ?? "");
  const place = { conversation: query.get("conversation") || "main", person: query.get("person") };
  sessionStorage.setItem(key, withQuery("", place));
  if (!context.query.size) remember({}, withQuery(at`#/entities/${context.entity.id}/chat`, place));
  return chat({ ...context, query });
}

export async function chat({ me, entity, query, signal }) {
  const path = at`api/entities/${entity.id}`;
  const place = { conversation: query.get("conversation") || "main", person: query.get("person") || me.person };
  const isMine = place.person === me.person;
  const limit = Math.min(Number(query.get("events")) || EVENTS, MAX_EVENTS);
  const go = (to) =>
    (location.hash = withQuery(at`#/entities/${entity.id}/chat`, {
      ...to,
      person: to.person === me.person ? null : to.person,
    }));

  // In this order, a turn that ends in between is seen to end.
  const lookUp = async (message) => (await get(`${path}/inbox`, { ...place, message })).messages[0];
  const transcript = new Transcript(entity, me, lookUp);
  const [inbox, { conversations }] = await Promise.all([
    live(
      signal,
      () => get(`${path}/inbox`, place),
      (found) => transcript.takeInbox(found),
    ),
    get(`${path}/conversations`),
  ]);
  const { events } = await get(`${path}/events`, { ...place, limit, newest: true });
  events.forEach((event) => transcript.take(event));

  const stop = () =>
    send("POST", path + at`/messages/${transcript.running}/cancel`, undefined, { person: place.person });
  const box = composer({
    key: JSON.stringify([entity.id, place]),
    name: entity.name,
    wasSent: (id) => transcript.has(id),
    async onSend(message) {
      const body = { ...message, conversation: place.conversation, timezone: localZone() };
      const { status } = await send("POST", `${path}/messages`, body);
      if (status === "queued") transcript.queue({ ...message, files: message.files.map(({ name }) => name) });
      scroller.scrollTop = scroller.scrollHeight;
    },
    onStop: stop,
  });
  transcript.onChange = () => box.showStop(Boolean(transcript.running));
  transcript.onChange();

  const status = h("div.problem", { role: "status" });
  follow(`${path}/stream`, place, events.at(-1)?.seq ?? 0, signal, {
    onFrame: (frame) => transcript.take(frame),
    onOpen() {
      transcript.dropDrafts(); // the bridge sends the text so far again
      fill(status);
    },
    onTrouble: (message) => fill(status, notice("warn", message)),
  });

  const hasEarlier = events.length === limit && limit < MAX_EVENTS;
  const scroller = scrolling(
    signal,
    Number(query.get("back")),
    h(
      "div.thread",
      hasEarlier &&
        h(
          "div.aside",
          button(
            "Show earlier messages",
            () => go({ ...place, events: limit * 4, back: scroller.scrollHeight }),
            "small",
          ),
        ),
      transcript.node,
      empty(`Say hello to ${entity.name}`, "Each conversation has its own history."),
    ),
  );

  const clear = () =>
    confirm(
      "Start over?",
      [
        transcript.running && "The turn under way is stopped. ",
        `${entity.name} will no longer see this conversation. You still can, and its memories stay.`,
      ],
      "Start over",
      async () => {
        if (transcript.running) await stop();
        await send("POST", `${path}/reset`, { conversation: place.conversation, wait: 0 });
        await inbox.refresh();
      },
    );
  const create = () =>
    formDialog("New conversation", {
      fields: field("Name", "conversation", { required: true, maxlength: 200 }),
      submit: "Open",
      save: ({ conversation }) => go({ conversation: conversation.trim() }),
    });
  return h(
    "div.chat",
    h(
      "div.toolbar",
      h("div.lead", picker(entity, conversations, place, me, go)),
      button("New conversation", create, "small"),
      isMine && button("Start over", clear, "small"),
    ),
    scroller,
    status,
    isMine ? box.node : notice("plain", "You are reading a conversation of ", person(place.person, me), "."),
  );
}

function picker(entity, conversations, place, me, go) {
  const all = [
    { conversation: "main", person: me.person },
    place,
    ...conversations.map(({ conversation, owner }) => ({ conversation, person: owner })),
  ];
  const keyOf = ({ conversation, person }) => JSON.stringify({ conversation, person });
  const label = (it) => [
    it.person !== me.person && [person(it.person, me), " · "],
    conversationName(entity.id, it.conversation),
  ];
  const labels = new Map(all.map((it) => [keyOf(it), label(it)]));
  return h(
    "select",
    { "aria-label": "Conversation", value: keyOf(place), onchange: ({ target }) => go(JSON.parse(target.value)) },
    [...labels].map(([value, label]) => h("option", { value }, label)),
  );
}
