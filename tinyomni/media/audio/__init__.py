"""Audio packets to speech windows."""
