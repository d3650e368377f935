"""Broadcasts: telling many Entities something at once, for all their conversations."""
