"""What a whole workflow needs at its widest, and what is worth asking for."""
