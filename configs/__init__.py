"""Shipped defaults and example Entities."""
