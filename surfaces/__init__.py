"""Where people and programs meet Entities. Nothing here knows of Ray."""
