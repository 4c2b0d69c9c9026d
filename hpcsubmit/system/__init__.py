"""Files, the cache, outside programs and the terminal."""
