"""Scores outputs against references."""
