"""The chats that an Entity is present in."""

from typing import Annotated, Literal

from pydantic import Field, field_validator, model_validator

from entities.base.origin import Role
from entities.config.section import Block, Section

BOT_TYPES = ("telegram", "discord")


class Platform(Block):
    type: Literal["cli", "telegram", "discord"] = Field(description="`cli` changes nothing.")
    token_env: str | None = Field(
        None, description="The variable that holds the bot's token. Default: TELEGRAM_TOKEN or DISCORD_TOKEN."
    )
    base_url: str | None = Field(None, description="Another API server: for Telegram, the part before /bot.")
    allowed_user_ids: list[int] = Field([], description="Who may talk to it, with a guest's rights.")
    operator_user_ids: list[int] = Field([], description="Who may talk to it with an Operator's rights.")
    chats: list[Annotated[str, Field(max_length=50)]] = Field(
        [], description="Each a CHAT or CHAT/TOPIC. Default: all that no other Entity on this bot lists."
    )
    require_mention: bool = Field(True, description="In a group, answer only when addressed.")

    @field_validator("chats")
    @classmethod
    def _are_ids(cls, chats: list[str]) -> list[str]:
        try:
            return ["/".join(str(int(id)) for id in chat.split("/", 1)) for chat in chats]
        except ValueError:
            raise ValueError(
                "each is an id, such as -100123, or -100123/9 for a topic. See /whoami."
            ) from None

    @model_validator(mode="after")
    def _is_a_url(self) -> "Platform":
        if self.base_url and not self.base_url.startswith(("http://", "https://", "${")):
            raise ValueError("`base_url` must start with http:// or https://")
        return self

    @property
    def variable(self) -> str:
        return self.token_env or f"{self.type.upper()}_TOKEN"

    @property
    def surface(self) -> str:
        """The bot's actor. It is named for the token's variable, never for the token."""
        return f"surface/{self.type}/{self.variable}"

    def role_of(self, user: int) -> Role | None:
        if user in self.operator_user_ids:
            return "operator"
        return "guest" if user in self.allowed_user_ids else None


class Presence(Section):
    path = "presence"

    platforms: list[Platform] = []
    tool_activity: bool = Field(True, description="Show in the chat which tools are in use.")

    @property
    def bots(self) -> list[Platform]:
        return [platform for platform in self.platforms if platform.type in BOT_TYPES]
