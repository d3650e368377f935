"""What users declare in YAML, and how it becomes a checked `Declaration`."""
