"""What a drill will send, and when. The same seed gives the same traffic."""

import random
from dataclasses import dataclass

from pydantic import BaseModel, ConfigDict, Field

PEOPLE = 8
"""Each Entity has this many conversations, which it runs side by side."""


class Plan(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    entities: int = Field(50, ge=1, le=100_000)
    messages: int = Field(300, ge=1, le=100_000)
    rate: float = Field(10, ge=0, le=10_000)
    """Messages a second, on average. 0 sends them all at once."""
    skew: float = Field(1, ge=0, le=10)
    """The exponent of the Zipf law by which Entities are chosen. 0 takes them in turn."""
    tools: float = Field(0.3, ge=0, le=1)
    """The share of messages whose turn calls a tool that must not run twice."""
    faults: int = Field(0, ge=0, le=1000)
    max_awake: int = Field(30, ge=1)
    shared: int = Field(0, ge=0, le=100_000)
    """How many of the Entities run in shared hosts. They are the last by rank."""
    model_seconds: float = Field(0.1, ge=0, le=60)
    """How long each model call takes, and each tool call."""
    timeout: float = Field(300, gt=0, le=3600)
    """A message that has no reply after this many seconds is lost."""
    seed: int = 0


@dataclass(frozen=True, slots=True)
class Message:
    id: str
    entity: str
    person: str
    due: float
    """Seconds from the start of the drill."""
    uses_tool: bool = False
    is_probe: bool = False

    @property
    def text(self) -> str:
        return f"{self.id} {'tool' if self.uses_tool else 'talk'}"


def expected_reply(id: str) -> str:
    return f"This is the one answer to {id}."


def entity_id(rank: int) -> str:
    return f"e{rank}"


def sleeper_id(fault: int) -> str:
    """An Entity that gets no traffic, so that a message to it needs a wake."""
    return f"sleeper{fault}"


def schedule(plan: Plan) -> list[Message]:
    """Arrivals are a Poisson process: none waits for the answer to another."""
    dice, ranks, due = random.Random(plan.seed), range(plan.entities), 0.0
    if plan.skew:
        chosen = dice.choices(ranks, [(rank + 1) ** -plan.skew for rank in ranks], k=plan.messages)
    else:
        chosen = [number % plan.entities for number in range(plan.messages)]
    messages = []
    for number, rank in enumerate(chosen):
        person, uses_tool = f"p{dice.randrange(PEOPLE)}", dice.random() < plan.tools
        messages.append(Message(f"m{number}", entity_id(rank), person, due, uses_tool))
        due += dice.expovariate(plan.rate) if plan.rate else 0
    return messages
