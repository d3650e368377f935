"""The text in the files that people attach."""
