// A conversation. The page keeps nothing that matters: the log, the inbox and the live text come from the bridge.

import { composer } from "../chat/composer.js";
import { follow } from "../chat/follow.js";
import { scrolling } from "../chat/scrolling.js";
import { Transcript } from "../chat/transcript.js";
import { at, get, send, withQuery } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { localZone } from "../core/format.js";
import { confirm, field, formDialog } from "../core/forms.js";
import { button, empty, notice } from "../core/widgets.js";

const EVENTS = 200;
const MAX_EVENTS = 10_000;

export default async function chatPage({ me, entity, query, signal }) {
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
  const [{ messages }, { conversations }] = await Promise.all([
    get(`${path}/inbox`, place),
    get(`${path}/conversations`),
  ]);
  const { events } = await get(`${path}/events`, { ...place, limit, newest: true });

  const box = composer({
    key: JSON.stringify([entity.id, place]),
    name: entity.name,
    async onSend(message) {
      const body = { ...message, conversation: place.conversation, timezone: localZone() };
      const { status } = await send("POST", `${path}/messages`, body);
      if (status === "queued") transcript.queue({ ...message, files: message.files.map(({ name }) => name) });
      scroller.scrollTop = scroller.scrollHeight;
    },
    onStop: () => send("POST", path + at`/messages/${transcript.running}/cancel`, undefined, { person: place.person }),
  });
  const transcript = new Transcript(entity, me, () => box.showStop(Boolean(transcript.running)));
  messages.forEach((message) => transcript.queue(message));
  events.forEach((event) => transcript.take(event));

  const status = h("div.problem", { role: "status" });
  follow(`${path}/stream`, place, events.at(-1)?.seq ?? 0, signal, {
    onFrame: (frame) => transcript.take(frame),
    onConnect() {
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
      `${entity.name} will no longer see this conversation. You still can, and its memories stay.`,
      "Start over",
      () => send("POST", `${path}/reset`, { conversation: place.conversation, wait: 0 }),
    );
  const create = () =>
    formDialog("New conversation", {
      fields: field("Name", "conversation", { required: true, maxlength: 200 }),
      submit: "Open",
      save: go,
    });
  return h(
    "div.chat",
    h(
      "div.toolbar",
      h("div.lead", picker(conversations, place, me, go)),
      button("New conversation", create, "small"),
      isMine && button("Start over", clear, "small"),
    ),
    scroller,
    status,
    isMine ? box.node : notice("plain", `You are reading a conversation of ${place.person}.`),
  );
}

function picker(conversations, place, me, go) {
  const all = [
    { conversation: "main", person: me.person },
    place,
    ...conversations.map(({ conversation, owner }) => ({ conversation, person: owner })),
  ];
  const keyOf = ({ conversation, person }) => JSON.stringify({ conversation, person });
  const labels = new Map(
    all.map((it) => [keyOf(it), it.person === me.person ? it.conversation : `${it.person} · ${it.conversation}`]),
  );
  return h(
    "select",
    { "aria-label": "Conversation", value: keyOf(place), onchange: ({ target }) => go(JSON.parse(target.value)) },
    [...labels].map(([value, label]) => h("option", { value }, label)),
  );
}
