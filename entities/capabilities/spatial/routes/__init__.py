from entities.capabilities.spatial.routes import blender, world

ROUTES = [*world.ROUTES, *blender.ROUTES]
