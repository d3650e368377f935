"""Reading skills. They are declared in the catalog."""
