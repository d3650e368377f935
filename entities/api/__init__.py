"""What a route is, and what routes share. The server that runs them is `surfaces.bridge`."""
