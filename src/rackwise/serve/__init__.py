"""What `watch` serves over HTTP. No route changes a cluster."""
