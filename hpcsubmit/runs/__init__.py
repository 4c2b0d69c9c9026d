"""Submitting tasks and running workflows: lint first, then drive the jobs."""
