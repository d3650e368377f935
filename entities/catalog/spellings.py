"""Says in populace's words what a document says in ngram's, AETHON's or an MCP client's."""

from functools import reduce
from typing import Any

from entities.base.errors import ConfigError
from entities.base.secrets import PLACEHOLDER
from entities.catalog.parsing import MAX_DEPTH
from entities.catalog.problems import Document, KeyPath, find
from entities.config.servers import is_disabled, name_for, respell_server

MAX_SERVERS = 500

# Theirs, then ours. Where several say the same thing, ours wins, and then the first here.
_MOVES = (
    ("cognition.deliberate_model", "inference.model"),
    ("models.deliberate", "inference.model"),
    ("models.embedding", "memory.embedding_model"),
    ("cognition.deliberate_max_tokens", "cognition.max_output_tokens"),
    ("cognition.tool_continuation_rounds", "cognition.max_steps"),
    ("model.provider", "inference.provider"),
    ("model.model_id", "inference.model"),
    ("model.temperature", "cognition.temperature"),
    ("model.max_tokens", "cognition.max_output_tokens"),
)
# Names for a server that speaks OpenAI's API, with its address and the usual variable for its key.
_PRESETS = {
    "openrouter": ("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    "gemini": ("https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY"),
}
_GATEWAY_KEY = "NGRAM_INFERENCE_GATEWAY_TOKEN"  # in their default.yaml whichever provider is chosen
_WRITERS = ("write_file", "append_file", "edit_file", "apply_patch")
_AETHON_TOOLS = {
    "file_write": _WRITERS,
    "editor": _WRITERS,
    "file_read": ("read_file",),
    "python_repl": ("execute_python",),
    "http_request": ("fetch_url",),
    "manage_specialists": (),
}
_BLOCKS_CHANGED = {"approval", "cognition", "deployment", "inference", "memory", "model", "models", "ollama"}


def respell(document: Document) -> Document:
    """The given document is left as it is. What is moved keeps its line."""
    document = _undotted(document)
    body = {key: _copy(value) if key in _BLOCKS_CHANGED else value for key, value in document.body.items()}
    ours = Document(body, document.source, document.lines)
    if "mcp_servers" in body or "mcpServers" in body:
        _servers(ours)
    if not _BLOCKS_CHANGED.isdisjoint(body):
        _ngram_provider(ours)
        for theirs, key in _MOVES:
            _move(ours, theirs, key)
        _aethon_model(ours)
        _preset(ours)
        _approvals(ours)
    return ours


def _undotted(document: Document) -> Document:
    """Messages and the manual name a setting as `tools.browser.enabled`, so that is a key too."""
    dotted = [key for key in document.body if 0 < key.count(".") < MAX_DEPTH]
    if not dotted:
        return document
    layers = [{key: value for key, value in document.body.items() if key not in dotted}]
    for key in dotted:
        path = tuple(key.split("."))
        layers.append(reduce(lambda inner, name: {name: inner}, reversed(path), document.body[key]))
        _moved(document, (key,), path)
    return Document(reduce(_overlaid, layers), document.source, document.lines)


def _overlaid(below: Any, above: Any) -> Any:
    if not (isinstance(below, dict) and isinstance(above, dict)):
        return above
    return below | {key: _overlaid(below.get(key), value) for key, value in above.items()}


def _copy(block: Any) -> Any:
    return dict(block) if isinstance(block, dict) else block


def _get(document: Document, key: str) -> Any:
    return find(document.body, key.split("."))


def _set(document: Document, key: str, value: Any) -> bool:
    block, name = key.split(".")
    if document.body.get(block) is None:
        document.body[block] = {}
    if fits := isinstance(document.body[block], dict):
        document.body[block][name] = value
    return fits


def _move(document: Document, theirs: str, ours: str) -> None:
    block, name = theirs.split(".")
    if not isinstance(document.body.get(block), dict) or name not in document.body[block]:
        return
    value = document.body[block][name]
    if value in (None, "") or (value == 0 and name != "temperature"):  # their ways to ask for the default
        del document.body[block][name]
    elif _get(document, ours) in (None, "") and _set(document, ours, value):
        del document.body[block][name]
        _moved(document, (block, name), tuple(ours.split(".")))


def _moved(document: Document, old: KeyPath, new: KeyPath) -> None:
    for path, line in list(document.lines.items()):
        if path[: len(old)] == old:
            document.lines[new + path[len(old) :]] = line


def _api_prefix(root: Any) -> Any:
    """They name a server's root, where `base_url` is the API's prefix."""
    return root.rstrip("/").removesuffix("/v1") + "/v1" if isinstance(root, str) else root


def _ngram_provider(document: Document) -> None:
    hybrid = _get(document, "deployment.mode") == "hybrid_railway"
    if hybrid:
        _set(document, "deployment.mode", "cloud")
    provider = _get(document, "inference.provider")
    derived = provider == "" and document.holds(("deployment", "mode"))
    if not provider and (hybrid or derived or document.holds(("ollama",))):
        provider = "remote_gateway" if hybrid else "local"
    if _get(document, "inference.api_key_env") == _GATEWAY_KEY and provider not in (
        "remote_gateway",
        "custom",
    ):
        del document.body["inference"]["api_key_env"]
    base_url = _get(document, "inference.base_url")
    if provider == "local" and _set(document, "inference.provider", "ollama"):
        document.body["inference"].pop("api_key_env", None)  # their local server takes no key
    elif provider in ("remote_gateway", "custom"):
        if not base_url:
            raise ConfigError(
                document.problem(("inference", "base_url"), f"{provider} needs the server's address")
            )
        _set(document, "inference.provider", "openai")
        _set(document, "inference.base_url", base_url if provider == "custom" else _api_prefix(base_url))
    if _get(document, "inference.provider") == "ollama":
        if not base_url and _get(document, "ollama.base_url"):
            base_url = document.body["ollama"].pop("base_url")
        if base_url and provider in ("local", "ollama") and "${" not in str(base_url):
            _set(document, "inference.base_url", _api_prefix(base_url))


def _aethon_model(document: Document) -> None:
    model = document.body.get("model")
    if model is not None and not isinstance(model, dict):
        raise ConfigError(document.problem(("model",), "unknown key. Did you mean `inference.model`?"))
    if not model:
        return
    provider = _get(document, "inference.provider")
    # Their `host` is Ollama's address unless it was changed, whichever provider is chosen.
    if model.get("host") and (provider == "ollama" or not str(model["host"]).endswith(":11434")):
        model["host"] = _api_prefix(model["host"]) if provider == "ollama" else model["host"]
        _move(document, "model.host", "inference.base_url")
    if key := model.get("api_key"):
        if not (match := PLACEHOLDER.fullmatch(str(key))):
            raise ConfigError(
                document.problem(("model", "api_key"), "put the key in .env, and write ${NAME} here")
            )
        model["api_key"] = match["name"]
    _move(document, "model.api_key", "inference.api_key_env")


def _preset(document: Document) -> None:
    if preset := _PRESETS.get(str(_get(document, "inference.provider")).lower()):
        inference = document.body["inference"]
        inference["provider"] = "openai"
        inference["base_url"] = inference.get("base_url") or preset[0]
        inference["api_key_env"] = inference.get("api_key_env") or preset[1]


def _approvals(document: Document) -> None:
    if isinstance(names := _get(document, "approval.requires_approval"), list):
        ours = [_AETHON_TOOLS.get(name, [name]) if isinstance(name, str) else [name] for name in names]
        _set(document, "approval.requires_approval", [name for names in ours for name in names])


def _servers(document: Document) -> None:
    body = document.body
    own = body.pop("mcp_servers", None)
    blocks: dict[KeyPath, Any] = {("mcp_servers",): own, ("mcpServers",): body.pop("mcpServers", None)}
    if isinstance(own, dict) and list(own) == ["mcpServers"]:
        blocks = blocks | {("mcp_servers",): None, ("mcp_servers", "mcpServers"): own["mcpServers"]}
    servers: dict[str, Any] = {}
    for path, block in blocks.items():
        if block is not None and not isinstance(block, dict):
            raise ConfigError(
                document.problem(path, "expected a name for each server, with its keys under it")
            )
        if len(block or {}) > MAX_SERVERS:
            raise ConfigError(document.problem(path, f"more than {MAX_SERVERS} servers"))
        for label, entry in (block or {}).items():
            name = name_for(label) if path[-1] == "mcpServers" else label.lower()
            if name in servers:
                raise ConfigError(document.problem((*path, label), "this server is given twice"))
            if isinstance(entry, dict) and is_disabled(entry):
                continue
            servers[name] = respell_server(entry) if isinstance(entry, dict) else entry or {}
            if (*path, label) != ("mcp_servers", name):
                _moved(document, (*path, label), ("mcp_servers", name))
    if servers:
        body["mcp_servers"] = servers
