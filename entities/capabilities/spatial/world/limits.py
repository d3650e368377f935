"""How much a world holds."""

ENTITIES = 512
OPERATIONS = 256
JOINTS = 256
LIGHTS = 8
PANELS = 16
PROGRAMS = 12
DEPTH = 16
METRES = 1000
VERTICES = 10_000
INSTANCES = 1000
PANEL_CHARS = 20_000
IMAGE_BYTES = 2**20
SOURCE_BYTES = 64_000
STATE_BYTES = 16_000
WORLD_BYTES = 6 * 2**20
UNDO_STEPS = 32
EVENTS = 256
REQUESTS = 1024
VIEWERS = 16

STATED = {
    "entities": ENTITIES,
    "operations in one apply": OPERATIONS,
    "joints": JOINTS,
    "lights": LIGHTS,
    "panels": PANELS,
    "programs": PROGRAMS,
    "levels of parents": DEPTH,
    "metres from the origin": METRES,
    "vertices of a mesh or line": VERTICES,
    "instances of a shape": INSTANCES,
    "characters in a panel": PANEL_CHARS,
    "bytes of a panel's image": IMAGE_BYTES,
    "bytes of a program's source": SOURCE_BYTES,
    "bytes of a program's state or params": STATE_BYTES,
    "bytes of the whole world": WORLD_BYTES,
    "steps of undo": UNDO_STEPS,
    "events kept": EVENTS,
    "requests remembered": REQUESTS,
    "viewers": VIEWERS,
}
