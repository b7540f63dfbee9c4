"""The HTTP side of `watch`."""
