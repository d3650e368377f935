"""Webhooks: an Entity's events go out as signed requests, and signed requests come in as messages or goals."""
