"""Starting Ray, putting a fleet on it, and measuring it."""
