"""One small interface to a cluster, with Kafka and a simulation behind it."""
