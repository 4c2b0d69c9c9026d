"""What a run asked for, against what it used."""
