// The files and pictures in an event. Each is fetched with the token, so none has an address of its own.

import { at, download, request } from "../core/api.js";
import { h } from "../core/dom.js";
import { bytes } from "../core/format.js";
import { icon } from "../core/icons.js";
import { button } from "../core/widgets.js";

const PICTURES = ["image/png", "image/jpeg", "image/gif", "image/webp"];

export function attachments(entity, { seq, files = [], images = [] }) {
  const pictures = images
    .filter(({ media_type }) => PICTURES.includes(media_type))
    .map(({ media_type, data }) => h("img", { src: `data:${media_type};base64,${data}`, alt: "A picture" }));
  const shown = files.map((file) =>
    attachment(at`api/entities/${entity.id}/events/${seq}/files/${file.id}`, file, !images.length),
  );
  return pictures.length + shown.length > 0 && h("div.attachments", pictures, shown);
}

function attachment(path, { name, media_type, size, voice_seconds }, preview) {
  /** A blob has the console's origin, so it never gets a type that could hold a script. */
  async function address(type) {
    return URL.createObjectURL(new Blob([await (await request("GET", path)).arrayBuffer()], { type }));
  }
  function loaded(node, type) {
    address(type).then(
      (src) => (node.src = src),
      () => node.remove(),
    );
    return node;
  }
  const onload = ({ target }) => URL.revokeObjectURL(target.src);
  return [
    preview && PICTURES.includes(media_type) && loaded(h("img", { alt: name, onload }), media_type),
    voice_seconds != null && loaded(h("audio", { controls: true }), "audio/ogg"),
    button([icon("file"), h("span", name), h("small", bytes(size))], () => download(name, path), "chip"),
  ];
}
