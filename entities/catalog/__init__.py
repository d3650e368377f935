"""What the store knows of the fleet's declarations: Entities, templates, skills, servers and grants."""
