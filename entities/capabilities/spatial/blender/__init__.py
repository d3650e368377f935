"""Blender projects: scripts run headless where the Entity's commands run, and each result is a kept revision."""
