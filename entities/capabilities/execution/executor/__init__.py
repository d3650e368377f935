"""`populace executor`: runs Entities' commands and keeps their workspaces, on a machine of its own."""
