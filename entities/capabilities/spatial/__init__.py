"""A body, a 3D world and Blender."""
