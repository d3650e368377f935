"""Putting a fleet on a Ray cluster that someone else runs, and taking it off again."""
