"""The actors of the core: an Entity and the supervisor."""
