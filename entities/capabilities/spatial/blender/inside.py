"""The program that Blender runs. It is sent as text, so it imports nothing of populace and suits Python 3.10.

It reads one job from stdin. Each JSON line that it writes to descriptor 3 is answered with one on stdin.
"""

import json
import linecache
import math
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from itertools import product
from typing import Any

import bpy  # type: ignore[import-not-found]
from mathutils import Vector  # type: ignore[import-not-found]

SCRIPT = "<source>"
MAX_LISTED = 200
MAX_TEXT_CHARS = 6000
FIELD_OF_VIEW = math.radians(35)
DIRECTIONS = {
    "perspective": (0.8, -1, 0.6),
    "front": (0, -1, 0),
    "back": (0, 1, 0),
    "left": (-1, 0, 0),
    "right": (1, 0, 0),
    "top": (0, -1e-4, 1),
    "bottom": (0, -1e-4, -1),
}


class Session:
    def __init__(self) -> None:
        # The script gets an empty stdin, so that `input()` fails and does not wait for ever.
        self._answers = os.fdopen(os.dup(0), "rb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        self.job = json.loads(self._answers.readline())
        self._folder = os.path.abspath(self.job["folder"])

    def ask(self, kind: str, **fields: Any) -> Any:
        with open(3, "wb", closefd=False) as line:
            line.write(
                json.dumps({"kind": kind, **fields}, ensure_ascii=False).encode(errors="replace") + b"\n"
            )
        answer = json.loads(self._answers.readline())
        if "error" in answer:
            raise RuntimeError(answer["error"])
        return answer["value"]

    def publish(self) -> int:
        """Keep the scene as a revision, show it in the world, and return its number."""
        return self.save(published=True, last=False)

    def save(self, *, published: bool, last: bool) -> int:
        if last and bpy.context.mode != "OBJECT":
            bpy.ops.object.mode_set(mode="OBJECT")  # or the next script would add its shapes to this mesh
        try:
            with quiet():
                bpy.ops.file.pack_all()
        except RuntimeError as error:
            print(f"Not every file that the scene uses could be packed into it: {error}")
        bpy.context.preferences.filepaths.save_version = 0
        bpy.context.view_layer.update()
        with quiet():
            bpy.ops.wm.save_as_mainfile(filepath=self._staged("project.blend"), copy=True, compress=True)
        with open(self._staged("snapshot.json"), "w") as file:
            json.dump(snapshot(), file, indent=1)
        if published:
            with quiet():
                bpy.ops.export_scene.gltf(
                    filepath=self._staged("preview.glb"),
                    export_format="GLB",
                    export_apply=True,
                    use_visible=True,
                    use_renderable=True,
                    use_active_scene=True,
                )
        number = self.ask("save", published=published, last=last)
        for name in ("project.blend", "snapshot.json", *(["preview.glb"] if published else [])):
            os.replace(self._staged(name), os.path.join(self._folder, name))
        return int(number)

    def render_view(self, options: Any = None, **more: Any) -> None:
        """Return pictures of the scene with the call's result."""
        given = {**(options or {}), **more}
        shot = self.ask("shot", options=json.loads(json.dumps(given, default=list)))
        for view in ["position"] if shot["position"] else shot["views"]:
            with stage(shot, view) as scene, quiet():
                scene.render.filepath = self._staged("view.png")
                bpy.ops.render.render(write_still=True, scene=scene.name)
            self.ask("image")
            os.remove(self._staged("view.png"))

    def work(self) -> Any:
        job, names = self.job, {"__name__": "__main__", "bpy": bpy}
        os.makedirs(self._folder, exist_ok=True)
        if job["open"]:
            bpy.ops.wm.open_mainfile(filepath=os.path.abspath(job["open"]), load_ui=False, use_scripts=False)
        else:
            bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
        if job["open"] and os.path.abspath(job["open"]) == self._staged("opened.blend"):
            os.remove(self._staged("opened.blend"))
        if source := job["source"].removeprefix("\ufeff"):
            if bpy.app.version < (3, 5):  # its glTF importer uses a name that Debian's NumPy has dropped
                vars(import_module("numpy")).setdefault("bool", bool)
            names |= {"publish": self.publish, "render_view": self.render_view}
            linecache.cache[SCRIPT] = (len(source), None, source.splitlines(keepends=True), SCRIPT)
            try:
                exec(compile(source, SCRIPT, "exec", dont_inherit=True), names)
            except SystemExit as leaving:
                if leaving.code:
                    raise
        if job["shot"] is not None:
            self.render_view(job["shot"])
        if job["save"]:
            self.save(published=job["save"] == "published", last=True)
        return names.get("result")

    def _staged(self, name: str) -> str:
        return os.path.join(self._folder, f".staged-{name}")


@contextmanager
def quiet() -> Iterator[None]:
    """Keep the exporter's and the renderer's progress lines from burying what the script printed."""
    sys.stdout.flush()
    kept = os.dup(1)
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(kept, 1)
        os.close(kept)


def bounds(names: list[str]) -> tuple[Any, Any] | None:
    """Of what is drawn, with modifiers and instances."""
    corners = []
    for instance in bpy.context.evaluated_depsgraph_get().object_instances:
        drawn, owner = instance.object, instance.parent or instance.object
        if drawn.type == "MESH" and not owner.hide_render and (not names or owner.name in names):
            corners += [instance.matrix_world @ Vector(corner) for corner in drawn.bound_box]
    if not corners:
        return None
    return Vector(map(min, zip(*corners, strict=True))), Vector(map(max, zip(*corners, strict=True)))


def rounded(vector: Any) -> list[float | None]:
    return [round(value, 4) if math.isfinite(value) else None for value in vector]


def snapshot() -> dict[str, Any]:
    objects, box = list(bpy.context.scene.objects), bounds([])
    return {
        "blender": bpy.app.version_string,
        "object_count": len(objects),
        "bounds": box and [rounded(corner) for corner in box],
        "objects": [
            {
                "name": one.name,
                "type": one.type,
                "location": rounded(one.matrix_world.translation),
                "dimensions": rounded(one.dimensions),
                "materials": [slot.name for slot in one.material_slots][:16],
            }
            for one in objects[:MAX_LISTED]
        ],
    }


@contextmanager
def stage(shot: dict[str, Any], view: str) -> Iterator[Any]:
    """A linked copy of the scene, set up for one picture. The project keeps its own camera, light and settings."""
    original = bpy.context.scene
    if missing := [name for name in shot["objects"] if name not in original.objects]:
        raise RuntimeError(f"The scene has no object named {missing[0]!r}.")
    if view == "camera" and not original.camera:
        raise RuntimeError("The scene has no camera. Choose another view.")
    frame = original.frame_current
    if shot["frame"] is not None:
        original.frame_set(shot["frame"])
    box = bounds(shot["objects"])
    scene = original.copy()
    made = [scene]

    def add(data: Any, toward_eye: Any) -> Any:
        one = bpy.data.objects.new("Preview", data)
        one.rotation_euler = toward_eye.to_track_quat("Z", "Y").to_euler()
        scene.collection.objects.link(one)
        made.extend((one, data))
        return one

    try:
        low, high = box or (Vector((-1, -1, -1)), Vector((1, 1, 1)))
        target = Vector(shot["look_at"] or (low + high) / 2)
        radius = max(0.01, *((Vector(at) - target).length for at in product(*zip(low, high, strict=True))))
        toward_eye = Vector(DIRECTIONS.get(view, DIRECTIONS["perspective"])).normalized()
        toward_eye *= radius / math.sin(FIELD_OF_VIEW / 2)
        if view == "position":
            toward_eye = Vector(shot["position"]) - target
        if view != "camera":
            lens = bpy.data.cameras.new("Preview")
            lens.angle, lens.clip_start, lens.clip_end = FIELD_OF_VIEW, radius / 1000, 1e6
            scene.timeline_markers.clear()  # a marker may bind another camera
            scene.camera = add(lens, toward_eye)
            scene.camera.location = target + toward_eye
        if not any(one.type == "LIGHT" for one in scene.objects):
            sun = bpy.data.lights.new("Preview", "SUN")
            sun.energy = 4
            add(sun, toward_eye.normalized() + Vector((-0.5, 0, 0.7)))
        if not scene.world:
            scene.world = bpy.data.worlds.new("Preview")
            made.append(scene.world)
            if bpy.app.version < (5, 0):
                scene.world.use_nodes = True
            sky = next(node for node in scene.world.node_tree.nodes if node.type == "BACKGROUND")
            sky.inputs["Color"].default_value = (0.1, 0.11, 0.13, 1)
        set_quality(scene, shot)
        yield scene
    finally:
        bpy.data.batch_remove(made)
        if shot["frame"] is not None:
            original.frame_set(frame)


def set_quality(scene: Any, shot: dict[str, Any]) -> None:
    """Cycles on the CPU is the one engine that needs no display or GPU. Debian's build has no denoiser."""
    render = scene.render
    render.engine, scene.cycles.device = "CYCLES", "CPU"
    scene.cycles.samples, scene.cycles.use_denoising = shot["samples"], False
    render.resolution_x = render.resolution_y = shot["size"]
    render.resolution_percentage = 100
    render.use_border = render.use_compositing = render.use_sequencer = False
    if bpy.app.version >= (5, 0):
        render.image_settings.media_type = "IMAGE"
    render.image_settings.file_format, render.image_settings.color_depth = "PNG", "8"


def as_result(value: Any) -> Any:
    try:
        text = json.dumps(
            value, allow_nan=False, default=lambda odd: list(odd) if is_vector(odd) else repr(odd)
        )
    except (TypeError, ValueError, RecursionError):
        return repr(value)[:MAX_TEXT_CHARS]
    return json.loads(text) if len(text) <= MAX_TEXT_CHARS else f"{text[:MAX_TEXT_CHARS]} [cut short]"


def is_vector(value: Any) -> bool:
    return type(value).__name__ in ("Vector", "Euler", "Quaternion", "Color", "Matrix", "bpy_prop_array")


def explained(error: BaseException) -> str:
    """The script's own frames, and the error."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == SCRIPT]
    lines = [*traceback.format_list(frames), *traceback.format_exception_only(type(error), error)]
    return "".join(lines).strip()[-MAX_TEXT_CHARS:]


def main() -> None:
    session = Session()
    try:
        ending = {"result": as_result(session.work())}
    except BaseException as error:
        ending = {"error": explained(error)}
    sys.stdout.flush()
    session.ask("end", **ending)
    os._exit(0)  # a thread that the script left would hold Blender open


if __name__ == "__main__":
    main()
