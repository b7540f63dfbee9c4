"""Where replicas should live, in which batches nodes should restart, and the bounds that prove it."""
