"""Compares the inputs with an output: what is to do, what is stale, and what has gone."""
