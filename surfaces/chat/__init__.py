"""What a bot does on any platform. `surfaces.telegram` and `surfaces.discord` supply the link."""
