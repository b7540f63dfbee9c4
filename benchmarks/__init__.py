"""The figures in docs/figures.md. Every speed is a ratio within one run."""
