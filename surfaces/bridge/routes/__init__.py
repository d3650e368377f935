"""Each module here lists its routes in `ROUTES`."""
