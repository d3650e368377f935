"""Backing a fleet up, restoring it, and rotating its secret key."""
