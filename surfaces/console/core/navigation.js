// The console's pages, with those that capabilities add. Each is the module <folder>/<page>.js, and `role` is the
// lowest that sees it. Its default export takes {me, entity, rest, query, signal} and returns nodes. `signal` aborts
// on leaving.

const ADMITTED = { guest: ["guest", "player", "member"], player: ["player"], member: ["member"], operator: [] };

const added = await (await fetch("console/pages")).json();

function withAdded(place, own) {
  const theirs = Object.entries(added).flatMap(([folder, pages]) => pages.map((page) => ({ ...page, folder })));
  return [...own, ...theirs.filter((page) => page.place === place)].sort((a, b) => a.order - b.order);
}

export const SECTIONS = withAdded("fleet", [
  { page: "fleet", title: "Fleet", role: "guest", order: 0 },
  { page: "approvals", title: "Approvals", role: "member", order: 10 },
  { page: "features", title: "Features", role: "operator", order: 90 },
  { page: "settings", title: "Settings", role: "player", order: 100 },
]);

export const ENTITY_TABS = withAdded("entity", [
  { page: "chat", title: "Chat", role: "guest", order: 0 },
  { page: "profile", title: "Profile", role: "player", order: 30 },
  { page: "tools", title: "Tools", role: "player", order: 40 },
  { page: "features", title: "Features", role: "operator", order: 90 },
]);

export const SETTINGS_TABS = withAdded("settings", [
  { page: "people", title: "People", role: "operator", order: 85 },
  { page: "audit", title: "Audit trail", role: "operator", order: 92 },
  { page: "tokens", title: "Tokens", role: "operator", order: 90 },
  { page: "hosts", title: "Hosts", role: "operator", order: 96 },
]);

export const openTo = (me, table) =>
  table.filter(({ role }) => me.role === "operator" || ADMITTED[role].includes(me.role));
