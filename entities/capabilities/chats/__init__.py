"""An Entity's side of Telegram and Discord: where it is present, whom it knows, and what it posts."""
