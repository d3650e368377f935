// Registering, changing and importing MCP servers. Secrets go in here, and are never read back.

import { at, send } from "../core/api.js";
import { h } from "../core/dom.js";
import { count, lines } from "../core/format.js";
import { checkbox, field, form, formDialog } from "../core/forms.js";
import { toast } from "../core/widgets.js";

export function registerForm(me, onSaved) {
  const holder = h("div");
  const fresh = () => holder.replaceChildren(form({ fields: fieldsOf(me), submit: "Register", save }));
  async function save(values) {
    const { name } = await send("POST", "api/mcp-servers", { name: values.name.trim(), ...bodyOf(values) });
    toast(`Registered ${name}.`);
    fresh();
    await onSaved();
  }
  fresh();
  return holder;
}

export function editServer(server, me, onSaved) {
  formDialog(`Edit ${server.name}`, {
    fields: fieldsOf(me, server),
    submit: "Save",
    save: (values) => send("PATCH", at`api/mcp-servers/${server.id}`, bodyOf(values)).then(onSaved),
  });
}

export function importServers(onSaved) {
  const placeholder = '{"mcpServers": {"search": {"url": "https://search.example/mcp"}}}';
  formDialog("Paste servers", {
    fields: field("JSON", "text", {
      tag: "textarea.mono",
      rows: 10,
      required: true,
      placeholder,
      hint: "The block that a server's README gives for other MCP clients.",
    }),
    submit: "Register",
    async save({ text }) {
      const { servers, skipped } = await send("POST", "api/mcp-servers/import", JSON.parse(text.trim()));
      toast(
        `Registered ${count(servers.length, "server")}.${skipped.length ? ` Skipped as disabled: ${skipped.join(", ")}.` : ""}`,
      );
      await onSaved();
    },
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
      hint: "The program alone. It runs on the fleet's host.",
    }),
    field("Arguments", "args", { tag: "textarea.mono", rows: 3, value: server?.args.join("\n"), hint: "One a line." }),
    field("Environment", "env", {
      tag: "textarea.mono",
      rows: 2,
      hint: server?.env_names.length
        ? `Leave this empty to keep ${server.env_names.join(", ")}.`
        : "NAME=value, one a line. It is stored encrypted.",
    }),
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

function bodyOf({ transport, url, authorization, clear, command, args, env }) {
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
    if (value === undefined) throw new Error("Write each variable as `NAME=value`.");
    return [name.trim(), value.trim()];
  });
  return {
    transport,
    url: null,
    command: command.trim(),
    args: lines(args),
    env: variables.length ? Object.fromEntries(variables) : undefined,
  };
}
