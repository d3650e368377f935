"""What commands share: the client, printing, and saving files."""
