"""Tools, their families, and the one door that every call goes through."""
