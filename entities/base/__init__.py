"""Plain values and small functions, which every other layer uses."""
