"""How a node is restarted."""
