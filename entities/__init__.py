"""The product itself. Nothing here knows of Ray, so all of it runs in one plain process."""
