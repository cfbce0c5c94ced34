"""Checkpoints and their configs. Imports no torch, so that the driver stays light."""
