"""The mistakes that people make, as opposed to broken invariants, which end an actor."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


def explain(error: "ValidationError") -> str:
    """What is wrong and where. The values are left out, since one may be a secret."""
    first = error.errors(include_url=False, include_input=False, include_context=False)[:10]
    problems = ((".".join(map(str, problem["loc"])), problem["msg"]) for problem in first)
    return "; ".join(f"{place[:200]}: {message}" if place else message for place, message in problems)


class UserError(Exception):
    """Shown as it is, with no traceback. The message names the cause and the fix."""

    status = 400
    code = "BAD_REQUEST"


class ConfigError(UserError):
    code = "BAD_CONFIG"


class Unauthorized(UserError):
    status = 401
    code = "UNAUTHORIZED"


class NotOperator(UserError):
    status = 403
    code = "NOT_OPERATOR"


class NotFound(UserError):
    status = 404
    code = "NOT_FOUND"


class Conflict(UserError):
    status = 409
    code = "CONFLICT"


class Outdated(UserError):
    status = 412
    code = "PRECONDITION_FAILED"


class TooLarge(UserError):
    status = 413
    code = "TOO_LARGE"


class TooMany(UserError):
    status = 429
    code = "TOO_MANY"


class CapabilityError(ConfigError):
    def __str__(self) -> str:
        name, problem = self.args
        return f"The capability `{name}` {problem.rstrip('.')}."


class StoreUnavailable(Exception):
    """The store is down, full or locked. A write that raised this may or may not have committed."""


class ToolError(Exception):
    """The call failed. The message is data for the model, so it says what to do instead."""


class Refused(ToolError):
    """A gate stopped the call. Every refusal leaves an audit event."""

    def __init__(self, message: str, gate: str = "security") -> None:
        super().__init__(message)
        self.gate = gate
