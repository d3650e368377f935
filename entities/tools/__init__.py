"""Tools, their families, and the runner that every call goes through."""
