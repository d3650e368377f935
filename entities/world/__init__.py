"""Holds the program that the manual names, `python -m entities.world.libraries`."""
