"""What a grant may name, and what a declaration grants."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from entities.base.manifests import registry
from entities.catalog.problems import did_you_mean, find, shown
from entities.tools.family import ALWAYS, Family

MAX_GRANT_CHARS = 256
_RESTART = "If it is a capability's, install that, and start the fleet again."


@dataclass(frozen=True, slots=True)
class Grantable:
    families: Mapping[str, Family]
    servers: Collection[str]
    skills: Collection[str]
    dormant: Collection[str] = ()
    """The grants of capabilities that the fleet has had. They are kept for when those are back."""

    def builtin(self) -> list[str]:
        plain = [name for name, family in self.families.items() if not family.targeted and name != ALWAYS]
        return sorted([*plain, *registry().bundles])

    def fault(self, grant: str, own_servers: Collection[str] = ()) -> str | None:
        """Why this grant names nothing, if so. A server's tools are not known until it runs."""
        name, colon, target = grant.partition(":")
        family = self.families.get(name)
        if len(grant) > MAX_GRANT_CHARS or not grant.isprintable():
            return f"a grant is one line of at most {MAX_GRANT_CHARS} characters"
        if name in self.dormant:
            return None
        if family and family.targeted:
            if not target or grant.endswith("/"):
                return f"`{shown(grant)}` needs a name after it, as in `{name}:<name>`"
            server = server_of(grant)
            if server is not None and server not in self.servers and server not in own_servers:
                hint = did_you_mean(server, [*self.servers, *own_servers])
                return f"`{shown(grant)}` names no server in `mcp_servers`, nor one an Operator registered.{hint}"
            if name == "skill" and target not in self.skills:
                hint = did_you_mean(target, self.skills) or " Add it, and give the whole fleet's folder."
                return f"`{shown(grant)}` names no folder in skills/.{hint}"
            return None
        if not colon and (name in registry().bundles or (family and name != ALWAYS)):
            return None
        return f"`{shown(grant)}` is not a grant.{self._hint(grant)}"

    def _hint(self, grant: str) -> str:
        for name, family in self.families.items():
            if any(tool.name == grant for tool in family.tools):
                return " It needs none." if name == ALWAYS else f" That tool comes with `{name}`."
        if registry().problems:
            return f" {' '.join(registry().problems.values())}"
        known = [*self.builtin(), *(f"mcp:{name}" for name in self.servers)]
        known += [f"skill:{name}" for name in self.skills]
        return did_you_mean(grant, known) or f" There are {', '.join(self.builtin())}. {_RESTART}"


def switched_on(own: Mapping[str, Any], families: Mapping[str, Family]) -> Iterator[str]:
    """The grants that these settings look as if they gave."""
    for name, family in families.items():
        if family.switch and not family.targeted and find(own, [*family.switch.path.split("."), "enabled"]):
            yield name
    if find(own, ("tools", "execution", "allow_local")):
        yield "sandbox"


def server_of(grant: str) -> str | None:
    return grant.removeprefix("mcp:").partition("/")[0] if grant.startswith("mcp:") else None


def covers(wide: str, grant: str) -> bool:
    """Whether holding `wide` gives all that `grant` does."""
    return (
        wide == grant
        or grant in registry().bundles.get(wide, ())
        or wide == f"mcp:{server_of(grant)}"
        or (wide.startswith("entity:") and not is_pattern(grant) and fnmatchcase(grant, wide))
    )


def is_pattern(grant: str) -> bool:
    return any(sign in grant for sign in "*?[")
