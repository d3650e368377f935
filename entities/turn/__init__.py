"""One turn of one conversation: from a message to its reply."""
