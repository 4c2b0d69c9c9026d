"""Checks that ask the cluster itself."""
