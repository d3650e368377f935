"""Entities that send each other messages."""
