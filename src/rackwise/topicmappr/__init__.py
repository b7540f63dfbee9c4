"""topicmappr's flags and output, over our planner."""
