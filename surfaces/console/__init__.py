"""The web console: static files that the bridge serves, and the little that it works out for them."""
