"""Export and import: an Entity as one file."""
