// Registering, changing and importing MCP servers. Secrets go in here, and are never read back.

import { at, get, send } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { count, lines } from "../core/format.js";
import { dropDraft } from "../core/drafts.js";
import { blame, checkbox, field, form, formDialog, invalid, rechecked } from "../core/forms.js";
import { notice, prose, toast } from "../core/widgets.js";

export function registerForm(me, onSaved) {
  const holder = h("div");
  const keep = "new server";
  const fresh = () => holder.replaceChildren(form({ fields: fieldsOf(me), submit: "Register", save, keep }));
  async function save(values) {
    const { name } = await send("POST", "api/mcp-servers", { name: values.name.trim(), ...bodyOf(values) });
    toast(`Registered ${name}.`);
    dropDraft(keep);
    fresh();
    await onSaved();
  }
  fresh();
  return holder;
}

export function editServer(server, me, onSaved) {
  const asFields = (it) => it && { url: it.url, command: it.command, args: it.args.join("\n") };
  const reread = async () => asFields((await get("api/mcp-servers")).servers.find(({ id }) => id === server.id));
  formDialog(`Edit ${server.name}`, {
    fields: fieldsOf(me, server),
    submit: "Save",
    save: rechecked(asFields(server), reread, (values, data) =>
      send("PATCH", at`api/mcp-servers/${server.id}`, bodyOf(values, data.getAll("unset"))).then(onSaved),
    ),
  });
}

export async function addPreset(onSaved) {
  const { presets } = await get("api/mcp-presets");
  const about = h("p.muted");
  const secret = h(
    "fieldset",
    field("Token", "token", { type: "password", autocomplete: "new-password", required: true }),
  );
  function showFor(name) {
    const { hint, docs, sign_in } = presets.find((preset) => preset.name === name);
    fill(
      about,
      prose(hint ?? ""),
      " ",
      h("a", { href: docs, target: "_blank", rel: "noopener noreferrer" }, "Its manual"),
    );
    secret.hidden = secret.disabled = sign_in !== "token";
  }
  showFor(presets[0].name);
  const options = presets.map(({ name, title }) => [name, title]);
  formDialog("Add a preset", {
    fields: [field("Service", "preset", { options, onchange: ({ target }) => showFor(target.value) }), about, secret],
    submit: "Register",
    async save({ preset, token }) {
      const { name } = await send("POST", "api/mcp-servers", {
        preset,
        authorization: token && `Bearer ${token.trim()}`,
      });
      toast(`Registered ${name}. ${token ? "Test it" : "Sign in to it"}, then grant it in an Entity's Tools.`);
      await onSaved();
    },
  });
}

export function importServers(onSaved) {
  const placeholder = '{"mcpServers": {"search": {"url": "https://search.example/mcp"}}}';
  const questions = h("fieldset");
  let previewed;

  /** The first press only shows what there is to fill in or to know, if anything. */
  async function save({ text, ...values }) {
    if (text !== previewed) {
      const { inputs, warnings } = await send("POST", "api/mcp-servers/preview", { text }).catch(blame("text"));
      previewed = text;
      const ask = ({ id, description, secret }) =>
        field(description || id, `input ${id}`, { type: secret ? "password" : "text", required: true });
      fill(
        questions,
        warnings.map((warning) => notice("warn", prose(warning))),
        inputs.map(ask),
      );
      if (inputs.length || warnings.length)
        throw new Error(`${inputs.length ? "Fill these in" : "Read this"}, then press Register again.`);
      values = {};
    }
    const given = Object.fromEntries(
      Object.entries(values).map(([name, value]) => [name.slice("input ".length), value]),
    );
    const { servers, skipped } = await send("POST", "api/mcp-servers/import", { text, values: given });
    toast(`Registered ${count(servers.length, "server")}.${skipped.length ? ` Skipped: ${skipped.join(", ")}.` : ""}`);
    await onSaved();
  }

  const hint = "The block that a server's README gives, or another MCP client's file.";
  formDialog("Paste servers", {
    fields: [field("JSON", "text", { tag: "textarea.mono", rows: 10, required: true, placeholder, hint }), questions],
    submit: "Register",
    save,
  });
}

function fieldsOf(me, server) {
  const remote = h(
    "fieldset",
    field("URL", "url", { type: "url", required: true, value: server?.url, placeholder: "https://search.example/mcp" }),
    field("Authorization header", "authorization", {
      type: "password",
      autocomplete: "new-password",
      placeholder: "Bearer …",
      hint: server?.has_auth
        ? "One is stored. Leave this empty to keep it."
        : "Optional. It is stored encrypted, and never shown again.",
    }),
    server?.has_auth && checkbox("Clear the stored header", "clear"),
  );
  const local = h(
    "fieldset",
    field("Command", "command", {
      required: true,
      value: server?.command,
      placeholder: "npx",
      hint: "A program, or a whole command line. It runs on the fleet's host.",
    }),
    field("Arguments", "args", { tag: "textarea.mono", rows: 3, value: server?.args.join("\n"), hint: "One a line." }),
    field("Environment", "env", {
      tag: "textarea.mono",
      rows: 2,
      "data-secret": true,
      hint: server?.env_names.length
        ? "NAME=value, one a line. The stored ones that you leave out stay."
        : "NAME=value, one a line. It is stored encrypted, and is lost if you leave before saving.",
    }),
    server?.env_names.map((name) =>
      h("label.check", h("input", { type: "checkbox", name: "unset", value: name }), `Remove ${name}`),
    ),
  );
  function showFor(transport) {
    remote.hidden = remote.disabled = transport === "stdio";
    local.hidden = local.disabled = transport !== "stdio";
  }
  const stdio = me.role === "operator" ? ["stdio", "stdio"] : ["stdio", "stdio (Operator only)", true];
  const value = server?.transport ?? "http";
  showFor(value);
  return [
    h(
      "div.pair",
      !server &&
        field("Name", "name", {
          required: true,
          maxlength: 64,
          autocapitalize: "none",
          hint: "Its tools reach the model as mcp_<name>_<tool>.",
        }),
      field("Transport", "transport", {
        options: [["http", "http"], ["sse", "sse"], stdio],
        value,
        onchange: ({ target }) => showFor(target.value),
      }),
    ),
    remote,
    local,
  ];
}

function bodyOf({ transport, url, authorization, clear, command, args, env }, unset = []) {
  if (transport !== "stdio") {
    return {
      transport,
      url,
      command: null,
      args: null,
      env: null,
      authorization: authorization || (clear ? null : undefined),
    };
  }
  const variables = lines(env).map((line) => {
    const [name, value] = line.split(/=(.*)/);
    if (value === undefined) throw invalid("env", "Write each variable as `NAME=value`.");
    return [name.trim(), value.trim()];
  });
  variables.unshift(...unset.map((name) => [name, null]));
  return {
    transport,
    url: null,
    command: command.trim(),
    args: lines(args),
    env: variables.length ? Object.fromEntries(variables) : undefined,
  };
}
