"""What a plan is for: a file for each goal of `--balance`, and for each limit that applies under every goal."""
