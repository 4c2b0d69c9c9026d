"""What is in a container image, and getting it onto the cluster."""
