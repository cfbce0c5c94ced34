"""Video packets to scenes."""
