"""Words and pictures for results: terminal, HTML and metrics."""
