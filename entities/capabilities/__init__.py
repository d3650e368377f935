"""One folder for each built-in feature. See docs/capabilities.md."""
