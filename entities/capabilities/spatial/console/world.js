// An Entity's world, with the chat beside it. three.js is fetched only when this page opens.

import { at, send } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { failure } from "../core/router.js";
import { empty, prose } from "../core/widgets.js";
import { chat } from "../pages/chat.js";

const styles = h("link", { rel: "stylesheet", href: "console/spatial/world.css" });
await new Promise((resolve) => {
  styles.onload = styles.onerror = resolve;
  document.head.append(styles);
});

export default async function worldPage(context) {
  const stage = h("div.stage", empty("Opening the world…", "The first time, the fleet fetches three.js and Rapier."));
  open(stage, context).catch((error) =>
    fill(stage, error.status === 409 ? empty("There is nothing to show", prose(error.message)) : failure(error)),
  );
  return h("div.world", stage, await chat({ ...context, query: new URLSearchParams() }));
}

async function open(stage, context) {
  await send("POST", at`api/entities/${context.entity.id}/world/libraries`);
  const { Viewer } = await import("./viewer.js");
  if (!context.signal.aborted) stage.viewer = new Viewer(stage, context);
}
