"""Paths and URIs, and safe ways to read, write and lock what is there."""
