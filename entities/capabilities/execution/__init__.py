"""Where an Entity's commands run and its files are kept."""
