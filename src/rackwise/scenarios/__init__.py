"""What `what-if` works out: what stops when nodes are lost (`loss`), and how many brokers are needed (`sizing`)."""
