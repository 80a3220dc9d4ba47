"""Reading: outcomes, claims and the reader. Nothing here does I/O or calls a model."""
