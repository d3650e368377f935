"""Routes for worlds and for Blender projects."""
