"""Real Kafka clusters, shared between tests."""
