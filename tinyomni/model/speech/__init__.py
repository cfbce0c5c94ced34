"""The speech networks and the projector."""
