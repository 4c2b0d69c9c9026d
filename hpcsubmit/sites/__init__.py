"""What a cluster offers, and where a request goes on it."""
