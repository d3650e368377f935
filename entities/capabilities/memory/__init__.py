"""What an Entity remembers, and how it finds it again."""
