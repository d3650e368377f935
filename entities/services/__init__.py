"""What every actor works with: the store behind a fence, histories, live text and hooks."""
