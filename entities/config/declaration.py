"""An Entity's declaration, once defaults and templates are merged into it."""

from datetime import tzinfo
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, cast

from pydantic import Field, PrivateAttr, field_validator

from entities.base.manifests import registry
from entities.base.origin import Origin
from entities.config.section import Block, Section
from entities.config.servers import McpServer
from entities.config.timezone import ZoneName, zone

ID_PATTERN = r"[a-z0-9][a-z0-9_-]{0,63}"

PERSONA = ("name", "personality", "values", "boundaries")
"""The keys that a Player may change. `${…}` in them is only text."""

PROVIDERS = ("auto", "openai", "anthropic", "ollama")
"""The core's own. Capabilities add others."""

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
S = TypeVar("S", bound=Section)


class Voice(Block):
    vocabulary_level: str = ""
    sentence_style: str = ""
    humor_style: str = ""
    emotional_expressiveness: float | None = Field(None, ge=0, le=1)
    quirks: list[str] = []


class Personality(Block):
    lore: str = Field(
        "", description="Adds to the lore of default.yaml and the templates, before the backstory."
    )
    backstory: str = ""
    core_traits: dict[str, Annotated[float, Field(ge=0, le=1)]] = {}
    behavioral_patterns: dict[str, str] = {}
    voice: Voice = Voice()


def _providers() -> tuple[str, ...]:
    return (*PROVIDERS, *registry().providers)


class ModelServer(Block):
    provider: str = Field("auto", json_schema_extra=lambda schema: schema.update(enum=[*_providers()]))
    base_url: str | None = Field(None, description="The API's prefix, such as http://127.0.0.1:8000/v1.")
    model: str | None = Field(None, description="For `embedded`: a GGUF file, by hub name or path.")
    api_key_env: str | None = Field(None, description="The name of the variable that holds the key.")
    api: Literal["chat", "responses"] | None = Field(
        None, description="For `openai`. Default: `responses` at OpenAI and Azure, and `chat` elsewhere."
    )
    context_tokens: int | None = Field(
        None, ge=512, description="The server's window. Ollama is told it, and its default there is 16,384."
    )
    timeout: float | None = Field(
        None,
        gt=0,
        description="Seconds of silence until a call is tried again. Default 120, or 900 if local.",
    )
    headers: dict[Annotated[str, Field(pattern=r"^[\w-]+$")], str] = Field(
        {}, description="For each request."
    )
    extra_body: dict[str, Any] = Field({}, description="Merged into each request's JSON.")

    @field_validator("provider")
    @classmethod
    def _is_known(cls, provider: str) -> str:
        if provider not in _providers():
            raise ValueError(f"must be one of {', '.join(_providers())}")
        return provider

    @field_validator("extra_body")
    @classmethod
    def _leaves_the_conversation(cls, extra: dict[str, Any]) -> dict[str, Any]:
        if taken := extra.keys() & {"model", "messages", "input", "system", "tools", "stream"}:
            raise ValueError(f"populace sets `{min(taken)}` itself")
        return extra

    def __hash__(self) -> int:
        return hash((self.provider, self.base_url, self.model))


class Inference(ModelServer):
    fallback: list[ModelServer] = Field([], max_length=8, description="Tried in order when a model fails.")
    retry_seconds: float = Field(900, ge=0, description="How long a message waits while every model is down.")

    __hash__ = ModelServer.__hash__


class Cognition(Block):
    temperature: float | None = Field(None, ge=0, le=2, description="Default: the provider's own.")
    max_context_tokens: int = Field(128_000, ge=512, description="Compaction starts near this size.")
    max_output_tokens: int | None = Field(None, ge=1, description="For one model call.")
    reasoning_effort: Effort | None = Field(None, description="Default: the model's own.")
    max_steps: int = Field(50, ge=1, description="Model calls in one turn.")


class Runtime(Block):
    sleep_after_seconds: float = Field(300, ge=0, description="Idle time before the Entity sleeps.")
    max_inbox: int = Field(1000, ge=1, description="Unanswered messages, past which more are refused.")
    max_turns: int = Field(32, ge=1, description="Conversations that run side by side.")
    node_labels: dict[str, str] = Field({}, description="It wakes only on a Ray node with all these labels.")
    isolation: Literal["actor", "shared"] = Field(
        "actor", description="An actor of its own, or a place in a host that it shares with other Entities."
    )
    namespace: str = Field("populace", description="Fleet only. The Ray namespace of its actors.")
    max_awake: int | None = Field(None, ge=1, description="Fleet only. Per node; default from its memory.")
    max_hosts: int | None = Field(None, ge=1, description="Fleet only. Per node; default one for each core.")
    max_residents: int = Field(5000, ge=1, description="Fleet only. Entities awake in one shared host.")
    bridges: Literal["head", "every_node"] = Field("head", description="Fleet only.")


class Performance(Block):
    max_tool_output_chars: int = Field(12_000, ge=0, description="0 turns the cap off.")


class Approval(Block):
    enabled: bool = False
    requires_approval: list[str] = Field(
        ["shell", "code", "write_file", "append_file", "edit_file", "apply_patch"],
        description="Tools, grants and `tool:pattern`.",
    )
    trusted: list[str] = Field(
        [], description="Tools and grants that anyone who may talk to it can use unasked."
    )
    timeout_seconds: float = Field(86_400, gt=0, description="An unanswered question is then a denial.")


class Security(Block):
    blocked_commands: list[str] = Field([], description="Refused on top of `tools.shell.deny`.")
    mark_untrusted_content: bool = Field(True, description="Tell the model which text came from outside.")


class Deployment(Block):
    mode: Literal["local", "cloud"] = Field("local", description="`cloud` rules out `allow_local`.")


class Network(Block):
    allow: list[str] = Field([], description="Private CIDRs or hosts open to web tools.")
    allow_mcp: list[str] = Field([], description="Private CIDRs or hosts open to an Operator's MCP servers.")


class Players(Block):
    grantable: list[str] = Field(
        ["current_time", "fetch_url", "memory"], description="What Players may grant."
    )


class Settings(Block):
    """What `default.yaml` holds: the fleet's settings and every Entity's defaults."""

    personality: Personality = Personality()
    values: list[str] = []
    boundaries: list[str] = []
    inference: Inference = Inference()
    cognition: Cognition = Cognition()
    runtime: Runtime = Runtime()
    timezone: ZoneName = Field("UTC", description="For reminders and routines, such as Europe/Berlin.")
    performance: Performance = Performance()
    approval: Approval = Approval()
    security: Security = Security()
    deployment: Deployment = Deployment()
    network: Network = Field(Network(), description="Fleet only.")
    players: Players = Field(Players(), description="Fleet only.")
    mcp_servers: dict[str, McpServer] = {}

    merged: dict[str, Any] = Field({}, exclude=True)
    """The whole merged document, in which the tool families' sections stand."""

    _sections: dict[type[Section], Section] = PrivateAttr(default_factory=dict)

    def zone_of(self, origin: Origin) -> tzinfo:
        return zone(origin.timezone or self.timezone)

    def section(self, kind: type[S]) -> S:
        """A family's settings, built on first use so that an Entity imports only the families it has."""
        if kind not in self._sections:
            block: Any = self.merged
            for key in kind.path.split("."):
                block = block.get(key, {})
            self._sections[kind] = kind.model_validate(block)
        return cast(S, self._sections[kind])


class Declaration(Settings):
    """`mcp_servers` here are the Entity's own. Its current grants are in the store, not in `grants`."""

    id: str = Field(pattern=f"^{ID_PATTERN}$")
    name: str = Field(min_length=1, max_length=200)
    extends: str | None = Field(None, description="The name of a template.")
    grants: list[str] = []

    has_players_words: bool = Field(False, exclude=True)
    base_dir: Path = Field(Path(), exclude=True)
    """Where relative paths start."""
