"""The `budget` block. A limit of 0 is no limit, and days are UTC."""

from pydantic import Field

from entities.config.section import Block, Section


class Price(Block):
    """US dollars per million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached_input: float | None = Field(None, ge=0, description="Default: as `input`.")
    cache_write: float | None = Field(None, ge=0, description="Default: as `input`.")


class Allowance(Block):
    daily_usd: float = Field(0, ge=0, description="US dollars a day. 0 is no limit.")
    daily_tokens: int = Field(0, ge=0, description="Input and output tokens a day. 0 is no limit.")


class FleetBudget(Allowance):
    max_concurrent_calls: int = Field(0, ge=0, description="To each model server. 0 is no limit.")


class Budget(Allowance, Section):
    path = "budget"

    person_daily_tokens: int = Field(
        5_000_000, ge=0, description="For each person who is not an Operator, on all Entities. 0 is no limit."
    )
    background_daily_tokens: int = Field(
        50_000_000, ge=0, description="For the routines, ambient runs and goals of Operators. 0 is no limit."
    )
    warn_ratio: float = Field(0.8, ge=0, le=1, description="The share of a limit that warns. 0 never does.")
    pricing: dict[str, Price] = Field({}, description="By model. These come before the built-in prices.")
    fleet: FleetBudget = Field(FleetBudget(), description="Fleet only. For all Entities together.")

    @property
    def in_dollars(self) -> bool:
        return bool(self.daily_usd or self.fleet.daily_usd)

    @property
    def caps_spend(self) -> bool:
        return self.in_dollars or bool(self.daily_tokens or self.fleet.daily_tokens)

    @property
    def is_set(self) -> bool:
        return self.caps_spend or bool(self.fleet.max_concurrent_calls)
