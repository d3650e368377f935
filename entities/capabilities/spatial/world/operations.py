"""The operations of `apply`. Each changes a scene in memory."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError

from entities.capabilities.spatial.world import limits
from entities.capabilities.spatial.world.parts import Joint, Motor
from entities.capabilities.spatial.world.scene import Scene
from entities.capabilities.spatial.world.things import Thing
from entities.capabilities.spatial.world.values import Id, Json, Vector, WorldModel
from entities.interface import UserError, explain


class CreateEntity(WorldModel):
    op: Literal["entity.create"]
    entity: Thing

    def change(self, scene: Scene) -> None:
        scene.add("entities", self.entity.stored())


class PutEntity(WorldModel):
    """Creates it, or replaces the one with its id."""

    op: Literal["entity.put"]
    entity: Thing

    def change(self, scene: Scene) -> None:
        scene.put("entities", self.entity.stored())


class PatchEntity(WorldModel):
    """Objects merge, lists replace, and null restores a default."""

    op: Literal["entity.patch"]
    id: Id
    patch: Json

    def change(self, scene: Scene) -> None:
        thing = Thing.model_validate(merged(scene.get("entities", self.id), self.patch))
        if thing.id != self.id:
            raise UserError("An id can't change.")
        scene.put("entities", thing.stored())


class DeleteEntity(WorldModel):
    """Also deletes its children, their joints, and programs that are left with no entity."""

    op: Literal["entity.delete"]
    id: Id

    def change(self, scene: Scene) -> None:
        scene.delete(self.id)


class CreateJoint(WorldModel):
    op: Literal["joint.create"]
    joint: Joint

    def change(self, scene: Scene) -> None:
        scene.add("joints", self.joint.stored())


class DeleteJoint(WorldModel):
    op: Literal["joint.delete"]
    id: Id

    def change(self, scene: Scene) -> None:
        scene.remove("joints", self.id)


class DriveJoint(Motor):
    op: Literal["joint.motor"]
    id: Id

    def change(self, scene: Scene) -> None:
        motor = {"velocity": self.velocity, "strength": self.strength}
        scene.put("joints", Joint.model_validate(scene.get("joints", self.id) | {"motor": motor}).stored())


class PushBody(WorldModel):
    """Acts once, and only while a viewer is open."""

    op: Literal["body.impulse"]
    id: Id
    impulse: Vector = Field(description="Newton-seconds.")
    torque: Vector = [0, 0, 0]

    def change(self, scene: Scene) -> None:
        if scene.get("entities", self.id).get("physics", {}).get("mode") != "dynamic":
            raise UserError(f"{self.id!r} needs dynamic `physics` to be pushed.")
        scene.cues.append({"type": "impulse", "id": self.id, "impulse": self.impulse, "torque": self.torque})


Operation = (
    CreateEntity | PutEntity | PatchEntity | DeleteEntity | CreateJoint | DeleteJoint | DriveJoint | PushBody
)
Operations = Annotated[
    list[Annotated[Operation, Field(discriminator="op")]], Field(min_length=1, max_length=limits.OPERATIONS)
]


def perform(scene: Scene, operations: Sequence[Operation]) -> None:
    for index, operation in enumerate(operations):
        try:
            operation.change(scene)
        except (UserError, ValidationError) as error:
            why = explain(error) if isinstance(error, ValidationError) else error
            raise UserError(f"operations.{index} ({operation.op}): {why}") from None


def merged(target: Any, patch: Any) -> Any:
    """JSON Merge Patch, except that `{x, y, z}` may change some of a vector."""
    if not isinstance(patch, dict):
        return patch
    if isinstance(target, list) and len(target) == 3 and patch.keys() <= set("xyz"):
        return [patch.get(axis, old) for axis, old in zip("xyz", target, strict=True)]
    if not isinstance(target, dict):
        return patch
    changed = target | {key: merged(target.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in changed.items() if value is not None}
