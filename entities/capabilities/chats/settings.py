"""The chats that an Entity is present in."""

import re
from typing import Annotated, Literal

from pydantic import Field, ValidationInfo, field_validator, model_validator

from entities.base.origin import Role
from entities.capabilities.chats.address import Id, id_from
from entities.config.section import Block, Section

BOT_TYPES = ("slack", "telegram", "discord")

_SLACK_USER = re.compile(r"[UW][A-Z0-9]{1,30}")
_SLACK_CHAT = re.compile(r"[CGUW][A-Z0-9]+(/\d+\.\d{6})?")


class Platform(Block):
    type: Literal["cli", "slack", "telegram", "discord"] = Field(description="`cli` changes nothing.")
    token_env: str | None = Field(
        None,
        description="The variable that holds the bot's token. "
        "Default: SLACK_BOT_TOKEN, TELEGRAM_TOKEN or DISCORD_TOKEN.",
    )
    app_token_env: str | None = Field(
        None, description="The variable that holds Slack's app-level token. Default: SLACK_APP_TOKEN."
    )
    base_url: str | None = Field(None, description="Another API server: for Telegram, the part before /bot.")
    allowed_user_ids: list[Id] = Field([], description="Who may talk to it, with a guest's rights.")
    member_user_ids: list[Id] = Field([], description="Who may talk to it with a member's rights.")
    operator_user_ids: list[Id] = Field([], description="Who may talk to it with an Operator's rights.")
    chats: list[Annotated[str, Field(max_length=50)]] = Field(
        [], description="Each a CHAT or CHAT/TOPIC. Default: all that no other Entity on this bot lists."
    )
    require_mention: bool = Field(True, description="In a group, answer only when addressed.")

    @field_validator("allowed_user_ids", "member_user_ids", "operator_user_ids")
    @classmethod
    def _are_users(cls, given: list[Id], about: ValidationInfo) -> list[Id]:
        users = [id_from(str(user).strip()) for user in given]
        if about.data.get("type") == "slack":
            if not all(_SLACK_USER.fullmatch(str(user)) for user in users):
                raise ValueError(
                    "each is a member ID, such as U012AB3CD. A profile's menu in Slack copies it."
                )
        elif not all(isinstance(user, int) for user in users):
            raise ValueError("each is a whole number. The bot tells it to whoever writes to it.")
        return users

    @field_validator("chats")
    @classmethod
    def _are_ids(cls, chats: list[str], about: ValidationInfo) -> list[str]:
        if about.data.get("type") == "slack":
            if not all(map(_SLACK_CHAT.fullmatch, chats)):
                raise ValueError("each is an id, such as C012AB3CD. See /populace whoami.")
            return chats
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
        return self.token_env or ("SLACK_BOT_TOKEN" if self.type == "slack" else f"{self.type.upper()}_TOKEN")

    @property
    def app_variable(self) -> str | None:
        return self.app_token_env or "SLACK_APP_TOKEN" if self.type == "slack" else None

    @property
    def users(self) -> list[Id]:
        return list(dict.fromkeys([*self.operator_user_ids, *self.member_user_ids, *self.allowed_user_ids]))

    @property
    def surface(self) -> str:
        """The bot's actor. It is named for the token's variable, never for the token."""
        return f"surface/{self.type}/{self.variable}"

    def role_of(self, user: Id) -> Role | None:
        if user in self.operator_user_ids:
            return "operator"
        if user in self.member_user_ids:
            return "member"
        return "guest" if user in self.allowed_user_ids else None


class Presence(Section):
    path = "presence"

    platforms: list[Platform] = []
    tool_activity: bool = Field(True, description="Show in the chat which tools are in use.")

    @property
    def bots(self) -> list[Platform]:
        return [platform for platform in self.platforms if platform.type in BOT_TYPES]
