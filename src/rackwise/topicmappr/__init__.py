"""topicmappr's flags and output, on our planner."""
