"""The fewest safe batches in which to restart nodes, and what they cost."""
