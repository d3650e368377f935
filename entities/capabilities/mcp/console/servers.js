// The shared MCP servers, or those in one Entity's own declaration, and testing and signing in to each.

import { at, get, send } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { count } from "../core/format.js";
import { confirm, field, formDialog } from "../core/forms.js";
import { live } from "../core/live.js";
import { person } from "../core/names.js";
import { badge, button, empty, list, notice, prose, row, section, toolbar } from "../core/widgets.js";
import { addPreset, editServer, importServers, registerForm } from "./server-forms.js";

export default async function serversPage({ me, entity, signal }) {
  const scope = { entity: entity?.id };
  const reports = new Map(); // by server, so that one outlasts a redraw
  const reportOf = ({ id }) => reports.get(id) ?? reports.set(id, h("div.report", { role: "status" })).get(id);
  const refresh = () => servers.refresh();

  function edited(server) {
    fill(reportOf(server)); // emptied, not replaced: a row that looks the same is not drawn again
    return refresh();
  }

  async function test(server) {
    const report = fill(reportOf(server), notice("plain", "Connecting…"));
    const found = await send("POST", at`api/mcp-servers/${server.id}/test`, undefined, scope).catch((error) => ({
      error: error.message,
    }));
    fill(report, found.ok ? offered(found.tools) : notice("bad", prose(found.error)));
  }

  async function signIn(server, client = {}) {
    const public_url = new URL(".", location.href).href.replace(/\/$/, "");
    const { url } = await send("POST", at`api/mcp-servers/${server.id}/oauth`, { public_url, ...client }, scope);
    if (!/^https?:\/\//i.test(url)) throw new Error("The server's sign-in address is not a web address.");
    const link = h("a", { href: url, target: "_blank", rel: "noopener noreferrer" }, "open it");
    fill(
      reportOf(server),
      h("div.notice.plain.signing-in", "Finish signing in on the new tab. If none appeared, ", link, "."),
    );
    link.click();
  }

  function signInAsClient(server) {
    formDialog(`Sign in to ${server.name}`, {
      fields: [
        field("Client id", "client_id", {
          required: true,
          hint: "For a server that has you register an OAuth app yourself.",
        }),
        field("Client secret", "client_secret", { type: "password" }),
      ],
      submit: "Sign in",
      save: ({ client_id, client_secret }) => signIn(server, { client_id, client_secret: client_secret || null }),
    });
  }

  const trySignIn = (server) =>
    signIn(server).catch((error) => {
      const other = button("Use a client id", () => signInAsClient(server), "small");
      fill(reportOf(server), notice("bad", prose(error.message), " ", other));
    });

  function remove(server) {
    confirm(`Remove ${server.name}?`, "Every grant of it goes too.", "Remove", async () => {
      await send("DELETE", at`api/mcp-servers/${server.id}`);
      reports.delete(server.id);
      await refresh();
    });
  }

  function line(server) {
    const report = reportOf(server);
    if (server.signed_in) report.querySelector(".signing-in")?.remove();
    const signOut = () => send("DELETE", at`api/mcp-servers/${server.id}/oauth`, undefined, scope).then(refresh);
    const node = row(
      server.id,
      [
        h("div.title", h("strong", server.name), badge(server.transport), badges(server, me)),
        h("p.muted.mono", server.url ?? [server.command, ...server.args].join(" ")),
      ],
      button("Test", () => test(server)),
      server.url && (server.signed_in ? button("Sign out", signOut) : button("Sign in", () => trySignIn(server))),
      !entity &&
        server.source !== "file" && [
          button("Edit", () => editServer(server, me, () => edited(server))),
          button("Remove", () => remove(server), "risky"),
        ],
    );
    node.append(report);
    return node;
  }

  const none = entity
    ? empty("No servers of its own", prose("They are declared under `mcp_servers` in its YAML."))
    : empty("No servers yet", "Register one below, test it, then grant it in an Entity's Tools.");
  const draw = ({ servers }) => (servers.length ? list(servers.map(line)) : none);
  const servers = await live(signal, () => get("api/mcp-servers", scope), draw);
  if (entity) {
    const shared = h("a", { href: "#/settings/servers" }, "Settings");
    return [
      toolbar([`The MCP servers in ${entity.name}'s own declaration. The shared ones are in `, shared, "."]),
      servers.node,
    ];
  }
  return [
    toolbar(
      "A server does nothing until an Entity is granted it.",
      button("Add a preset", () => addPreset(refresh)),
      button("Paste JSON", () => importServers(refresh)),
    ),
    servers.node,
    section("Register a server", h("div.card.padded", registerForm(me, refresh))),
  ];
}

function badges(server, me) {
  const failed = server.error && badge("last try failed", "bad");
  if (failed) failed.title = server.error;
  return [
    server.has_auth && badge("auth", "accent"),
    server.signed_in && badge("signed in", "good"),
    server.source === "file" && badge("from a file"),
    server.owner && server.owner !== me.person && badge([person(server.owner, me), "'s"]),
    server.suspended && badge("not used: its Player has no access", "warn"),
    failed,
  ];
}

function offered(tools) {
  const tool = ({ name, description }) => h("li", h("code", name), " ", description);
  return notice("good", h("strong", `Connected. It offers ${count(tools.length, "tool")}.`), h("ul", tools.map(tool)));
}
