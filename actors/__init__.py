"""Thin Ray shells around the classes in `entities` and `surfaces`."""
