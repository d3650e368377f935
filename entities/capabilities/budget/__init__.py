"""What model calls may cost, what they did cost, and how many may run at once."""
