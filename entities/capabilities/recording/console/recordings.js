// An Entity's recordings: the list, one recording's snapshots and timeline, and a snapshot's replay preview.

import { at, download, get, send, withQuery } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { argumentLines, count, moment, tokens } from "../core/format.js";
import { field, formDialog } from "../core/forms.js";
import { live } from "../core/live.js";
import { conversationName, person } from "../core/names.js";
import {
  badge,
  button,
  empty,
  facts,
  failureBadge,
  list,
  notice,
  prose,
  row,
  toast,
  toolbar,
} from "../core/widgets.js";

const PAGE = 50;
const GIST_CHARS = 200;
const TONES = { agent: "accent", tool: "plain", sys: "plain" };

export default function recordingsPage({ me, entity, rest: [number, part], signal }) {
  const place = {
    me,
    entity,
    path: at`api/entities/${entity.id}/recordings`,
    href: at`#/entities/${entity.id}/recordings`,
  };
  if (!number) return overview(place, signal);
  return !part || part === "timeline" ? recording(place, number, Boolean(part)) : preview(place, number, part);
}

async function overview({ entity, path, href }, signal) {
  async function save() {
    const { number } = await send("POST", path);
    toast(`Recording ${number} is saved.`);
    await view.refresh();
  }

  const line = ({ number, began_at, ended_at, events, file }) =>
    row(
      number,
      [
        h(
          "div.title",
          h("a.objective", { href: `${href}/${number}` }, `Recording ${number}`),
          !ended_at && badge("running", "good"),
        ),
        facts(
          ended_at ? `${moment(began_at)} to ${moment(ended_at)}` : `since ${moment(began_at)}`,
          count(events, "event"),
          file && h("code", file),
        ),
      ],
      !ended_at && events > 0 && button("End and save", save),
      events > 0 && downloadButton(entity, path, number),
    );

  const turnOn = prose(`Set \`session_recorder.enabled: true\` for ${entity.name} to record its turns.`);
  const draw = ({ enabled, recordings }) =>
    recordings.length
      ? [!enabled && notice("plain", "Recording is off. ", turnOn), list(recordings.map(line))]
      : empty("No recordings", turnOn);
  const view = await live(signal, () => get(path), draw, 5);
  return view.node;
}

async function recording({ me, entity, path, href }, number, asTimeline) {
  const snapshotLine = (snapshot) =>
    row(
      snapshot.snapshot_id,
      [
        h("strong.gist.line", snapshot.last_query.slice(0, GIST_CHARS) || "No text"),
        h("span.gist.line", (snapshot.error ?? snapshot.last_result).slice(0, GIST_CHARS)),
        about(snapshot, entity, me),
      ],
      h("a.button", { href: href + at`/${number}/${snapshot.snapshot_id}` }, "Preview"),
    );
  const content = await (asTimeline
    ? paged(path + at`/${number}/events`, "events", h("div.folds"), timeline(entity, me))
    : paged(path + at`/${number}/snapshots`, "snapshots", list([]), snapshotLine));
  const link = (title, end, isOpen) =>
    h("a", { href: href + at`/${number}` + end, "aria-current": isOpen && "page" }, title);
  return [
    toolbar([h("a", { href }, "Recordings"), ` / Recording ${number}`], downloadButton(entity, path, number)),
    h(
      "nav.tabs",
      { "aria-label": "Parts" },
      link("Snapshots", "", !asTimeline),
      link("Timeline", "/timeline", asTimeline),
    ),
    content ?? empty("Nothing yet", "Each turn adds its events and a snapshot."),
  ];
}

async function preview({ me, entity, path, href }, number, id) {
  const address = path + at`/${number}/snapshots/${id}`;
  const { snapshot, messages, tokens: size } = await get(address);

  const resume = () =>
    formDialog("Resume from here", {
      fields: [
        h("p", "A new conversation of yours begins with this history. Files and memories stay as they are now."),
        field("Name", "conversation", { required: true, maxlength: 200, value: `resumed-${id}` }),
      ],
      submit: "Resume",
      async save({ conversation }) {
        await send("POST", `${address}/resume`, { conversation, wait: 10 });
        location.hash = withQuery(at`#/entities/${entity.id}/chat`, { conversation });
      },
    });

  const trail = [
    h("a", { href }, "Recordings"),
    " / ",
    h("a", { href: href + at`/${number}` }, `Recording ${number}`),
    ` / Snapshot ${id}`,
  ];
  return [
    toolbar(trail, button("Resume from here", resume, "primary")),
    about(snapshot, entity, me, count(messages.length, "message"), `about ${tokens(size)}`),
    notice("plain", `This is what ${entity.name} would read after that turn, with secrets masked. Nothing is run.`),
    h("div.transcript", messages.map(messageNodes)),
  ];
}

function messageNodes({ role, text, calls = [], images = [], tool, is_error }) {
  const pictures = images.length > 0 && h("small", `${count(images.length, "picture")}, not shown`);
  if (role === "user") return h("div.message.mine", text && h("p.bubble", text), pictures);
  if (role === "tool")
    return fold([h("code", tool)], text, is_error ? failureBadge(text) : badge("result"), argumentLines(text));
  return [
    text && h("div.message.theirs", h("p.text", text)),
    calls.map(({ name, arguments: given }) =>
      fold([h("code", name)], argumentLines(given), badge("call", "accent"), argumentLines(given)),
    ),
  ];
}

/** A line says when, with whom and where, each time that one of them changes. */
function timeline(entity, me) {
  let last;
  return (event) => {
    const day = new Date(event.timestamp_ns / 1e6).toLocaleDateString([], { dateStyle: "medium" });
    const isNew = last !== (last = JSON.stringify([day, event.owner, event.conversation]));
    return [isNew && facts(day, withWhom(event, entity, me)), eventFold(event)];
  };
}

const withWhom = ({ owner, conversation }, entity, me) => [
  "with ",
  person(owner, me),
  ", in ",
  conversationName(entity.id, conversation),
];

function eventFold({ timestamp_ns, layer, event_type, data, ...rest }) {
  const failed = data.is_error || data.status === "failed" || event_type === "tool.refused";
  const said = data.arguments ? argumentLines(data.arguments) : (data.reason ?? data.text ?? data.summary);
  const clock = new Date(timestamp_ns / 1e6).toLocaleTimeString();
  return fold(
    [h("small", clock), badge(event_type, failed ? "bad" : TONES[layer]), data.tool && h("code", data.tool)],
    said ?? data.error ?? data.status ?? data.decision ?? "",
    null,
    argumentLines({ ...rest, ...data }),
  );
}

const fold = (lead, gist, mark, body) =>
  h("details.fold", h("summary", lead, h("span.gist", gist.slice(0, GIST_CHARS)), mark), h("pre", body));

const about = ({ snapshot_id, timestamp, owner, conversation, status }, entity, me, ...more) =>
  facts(
    `#${snapshot_id}`,
    moment(timestamp),
    withWhom({ owner, conversation }, entity, me),
    ...more,
    status !== "done" && badge(status, status === "failed" ? "bad" : "warn"),
  );

/** The first page in `node`, and a button that adds the next. Null if there is nothing. */
async function paged(path, key, node, draw) {
  const more = h("div.actions");
  async function add(after) {
    const page = await get(path, { after, limit: PAGE });
    node.append(...page[key].flatMap(draw).filter(Boolean));
    fill(more, page.next && button(`More ${key}`, () => add(page.next)));
  }
  await add(0);
  return node.hasChildNodes() || more.hasChildNodes() ? [node, more] : null;
}

const downloadButton = (entity, path, number) =>
  button("Download ZIP", () => download(`${entity.id}-recording-${number}.zip`, path + at`/${number}/zip`));
