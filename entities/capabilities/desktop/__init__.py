"""Acting on the desktop of the execution host: `client` asks, and `host` runs there."""
