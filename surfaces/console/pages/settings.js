// The frame around the tabs of Settings.

import { SETTINGS_TABS } from "../core/navigation.js";
import { choose, render, tabs } from "../core/router.js";
import { heading } from "../core/widgets.js";

export default async function settingsPage(context) {
  const tab = choose(context.me, SETTINGS_TABS, context.rest[0]);
  return [heading("Settings"), tabs(context.me, SETTINGS_TABS, tab, "#/settings"), await render(tab, context)];
}
