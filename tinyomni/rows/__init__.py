"""A file's unit results to its output row. Needs no Ray."""
