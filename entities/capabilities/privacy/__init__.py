"""Erasing and exporting a person's data, and ageing data out."""
