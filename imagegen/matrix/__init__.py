"""Read, validate and expand matrix files."""
