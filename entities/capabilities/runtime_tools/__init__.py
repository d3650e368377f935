"""Tools that an Entity writes or loads for itself. Their code never runs in its process."""
