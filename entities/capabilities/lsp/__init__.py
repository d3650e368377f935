"""Code intelligence, from language servers that run where the workspace's commands run."""
