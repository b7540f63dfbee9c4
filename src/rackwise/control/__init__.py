"""Pure step functions: (state, observation) -> (state, actions)."""
