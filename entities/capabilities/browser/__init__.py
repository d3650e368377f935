"""A headless Chromium for an Entity, which reaches only what the address guard admits."""
