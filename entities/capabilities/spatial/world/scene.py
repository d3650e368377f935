"""A world in memory, and the rules that hold across its parts."""

from cmath import rect
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

from entities.capabilities.spatial.world import limits
from entities.capabilities.spatial.world.parts import Avatar, Environment
from entities.capabilities.spatial.world.values import Json
from entities.capabilities.spatial.world.views import View
from entities.interface import NotFound, TooLarge, UserError

COLLECTIONS = {"entities": "entity", "joints": "joint", "programs": "program"}


@dataclass(slots=True)
class Scene:
    parts: dict[str, Any] = field(default_factory=dict)
    """By the names of their rows. A part is replaced, and never changed in place."""
    revision: int = 0
    owners: dict[str, str] = field(default_factory=dict)
    """Whose each part is. An edit that changes an entry gives the part away on purpose."""
    cues: list[Json] = field(default_factory=list)
    """What viewers are to act out once, such as a gesture or a push."""

    def seen(self, view: View) -> "Scene":
        owners = {name: owner for name, owner in self.owners.items() if view.sees(owner)}
        return Scene({name: self.parts[name] for name in owners}, self.revision, owners)

    def all(self, collection: str) -> list[Json]:
        return [self.parts[name] for name in sorted(self.parts) if name.startswith(f"{collection}/")]

    def find(self, collection: str, id: str) -> Json | None:
        return self.parts.get(f"{collection}/{id}")

    def get(self, collection: str, id: str) -> Json:
        if (part := self.find(collection, id)) is None:
            near = get_close_matches(id, [other["id"] for other in self.all(collection)], 1)
            hint = f" Did you mean {near[0]!r}?" if near else ""
            raise NotFound(f"There is no {COLLECTIONS[collection]} {id!r}.{hint}")
        return part

    def add(self, collection: str, part: Json) -> None:
        if self.find(collection, part["id"]):
            raise UserError(f"There already is a {COLLECTIONS[collection]} with the id {part['id']!r}.")
        self.put(collection, part)

    def put(self, collection: str, part: Json) -> None:
        self.parts[f"{collection}/{part['id']}"] = part

    def remove(self, collection: str, id: str) -> None:
        self.get(collection, id)
        del self.parts[f"{collection}/{id}"]

    def delete(self, id: str) -> None:
        """Remove a thing, all that is beneath it, their joints, and programs that are left with nothing."""
        self.get("entities", id)
        things, gone = self.all("entities"), {id}
        while more := {thing["id"] for thing in things if thing.get("parent") in gone} - gone:
            gone |= more
        for each in gone:
            self.remove("entities", each)
        for joint in self.all("joints"):
            if gone & {joint["a"], joint["b"]}:
                self.remove("joints", joint["id"])
        for program in self.all("programs"):
            if left := [each for each in program["entityIds"] if each not in gone]:
                self.put("programs", program | {"entityIds": left})
            elif program["entityIds"]:
                self.remove("programs", program["id"])

    def clear(self) -> None:
        self.parts = {name: part for name, part in self.parts.items() if "/" not in name}

    @property
    def avatar(self) -> Json:
        return self.parts.get("avatar") or Avatar().stored()

    @property
    def environment(self) -> Json:
        return self.parts.get("environment") or Environment().stored()

    def ancestors(self, thing: Json) -> Iterator[Json]:
        id = thing["id"]
        for _ in range(limits.DEPTH + 1):
            if "parent" not in thing:
                return
            yield (thing := self.get("entities", thing["parent"]))
        raise UserError(f"The parents of {id!r} form a loop, or are more than {limits.DEPTH} deep.")

    def whereabouts(self, thing: Json) -> list[float]:
        """Its position in the world, through each parent's scale, rotation and position."""
        point = list(thing["transform"]["position"])
        for above in self.ancestors(thing):
            transform = above["transform"]
            point = [number * factor for number, factor in zip(point, transform["scale"], strict=True)]
            for axis in (2, 1, 0):
                first, second = (axis + 1) % 3, (axis + 2) % 3
                turned = complex(point[first], point[second]) * rect(1, transform["rotation"][axis])
                point[first], point[second] = turned.real, turned.imag
            point = [number + shift for number, shift in zip(point, transform["position"], strict=True)]
        return point

    def document(self) -> Json:
        return {
            "revision": self.revision,
            **{collection: self.all(collection) for collection in COLLECTIONS},
            "environment": self.environment,
            "avatar": self.avatar,
            "paused": self.parts.get("paused", False),
        }

    def check(self) -> None:
        things, joints, programs = map(self.all, COLLECTIONS)
        kinds = Counter(thing["kind"] for thing in things)
        for what, count, most in (
            ("entities", len(things), limits.ENTITIES),
            ("joints", len(joints), limits.JOINTS),
            ("programs", len(programs), limits.PROGRAMS),
            ("lights", kinds["light"], limits.LIGHTS),
            ("panels", kinds["panel"], limits.PANELS),
        ):
            if count > most:
                raise TooLarge(f"A world holds {most} {what} at most, and this would make {count}.")
        for thing in things:
            bodies = [above["id"] for above in self.ancestors(thing) if "physics" in above]
            if bodies and "physics" in thing:
                raise UserError(
                    f"{thing['id']!r} is part of the body {bodies[0]!r}, so it can't have `physics`."
                )
        for joint in joints:
            for end in (joint["a"], joint["b"]):
                if "physics" not in self.get("entities", end):
                    raise UserError(f"The joint {joint['id']!r} needs {end!r} to have `physics`.")
        for program in programs:
            for id in program["entityIds"]:
                self.get("entities", id)
