"""From a call to a script, and from scripts to finished jobs."""
