"""Work that an Entity does unasked, as a chain of timers and background turns."""
