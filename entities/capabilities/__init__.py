"""One folder for each built-in feature. See docs/internals/capabilities.md."""
