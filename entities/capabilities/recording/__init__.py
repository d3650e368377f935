"""Recordings are stretches of an Entity's log. A turn does nothing for them."""
