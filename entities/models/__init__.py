"""Language models. Provider formats appear here and nowhere else."""
