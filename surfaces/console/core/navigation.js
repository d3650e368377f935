// The console's pages. Each is the module pages/<page>.js, and `role` is the lowest that sees it.
// Its default export takes {me, entity, rest, query, signal} and returns nodes. `signal` aborts on leaving.

const RANKS = ["guest", "player", "operator"];

export const SECTIONS = [
  { page: "fleet", title: "Fleet", role: "guest" },
  { page: "approvals", title: "Approvals", role: "operator" },
  { page: "goals", title: "Goals", role: "operator" },
  { page: "features", title: "Features", role: "operator" },
  { page: "settings", title: "Settings", role: "player" },
];

export const ENTITY_TABS = [
  { page: "chat", title: "Chat", role: "guest" },
  { page: "world", title: "World", role: "guest" },
  { page: "profile", title: "Profile", role: "player" },
  { page: "tools", title: "Tools", role: "player" },
  { page: "goals", title: "Goals", role: "operator" },
  { page: "memory", title: "Memory", role: "guest" },
  { page: "routines", title: "Routines", role: "guest" },
  { page: "recordings", title: "Recordings", role: "operator" },
  { page: "features", title: "Features", role: "operator" },
];

export const SETTINGS_TABS = [
  { page: "servers", title: "MCP servers", role: "player" },
  { page: "tokens", title: "Tokens", role: "operator" },
];

export const openTo = (me, table) => table.filter(({ role }) => RANKS.indexOf(me.role) >= RANKS.indexOf(role));
