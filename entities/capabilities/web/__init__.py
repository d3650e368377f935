"""Reaching the web: a guarded client, readable text, and search."""
