from typing import Annotated, Literal

from pydantic import Field, StringConstraints, field_validator

from entities.base.events import TYPES
from entities.interface import Block, Section

WebhookName = Annotated[str, StringConstraints(pattern=r"^[a-z0-9][a-z0-9_-]{0,63}$")]
Header = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{1,100}$")]


class Outgoing(Block):
    url: str = Field(description="A private address must be under `network.allow`. It may hold a ${KEY}.")
    secret_env: str = Field(description="The variable that holds its secret: `whsec_` and Base64.")
    events: list[str] = Field(["said", "notice", "turn_ended"], description="The types that are sent.")

    @field_validator("events")
    @classmethod
    def _are_types(cls, events: list[str]) -> list[str]:
        if unknown := {*events} - {*TYPES}:
            raise ValueError(f"`{min(unknown)[:40]}` is none of {', '.join(TYPES)}")
        return events


class Incoming(Block):
    secret_env: str = Field(description="The variable that holds the secret that the sender signs with.")
    signature: Literal["standard", "github"] = Field(
        "standard", description="Standard Webhooks, or GitHub's HMAC-SHA256 of the body."
    )
    signature_header: Header = Field("X-Hub-Signature-256", description="For others who sign as GitHub does.")
    id_header: Header = Field(
        "X-GitHub-Delivery", description="For those too. Without it, the body is the id."
    )
    starts: Literal["message", "goal"] = "message"
    instructions: str = Field("", max_length=4000, description="What to do with each delivery.")
    conversation: str = Field("main", min_length=1, max_length=200)


class Webhooks(Section):
    path = "webhooks"

    outgoing: dict[WebhookName, Outgoing] = Field({}, max_length=20)
    incoming: dict[WebhookName, Incoming] = Field({}, max_length=100)
