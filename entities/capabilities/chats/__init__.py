"""An Entity's side of Slack, Telegram and Discord: where it is present, whom it knows, and what it posts."""
