"""Projects, their tasks, and the evidence that a task was done."""
