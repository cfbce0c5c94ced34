"""Sentences, languages, normalization and metrics."""
