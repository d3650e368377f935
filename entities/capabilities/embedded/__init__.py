"""The `embedded` provider: llama.cpp in one actor for the whole fleet, for people with no key."""
