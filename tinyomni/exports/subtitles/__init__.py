"""SubRip and WebVTT files."""
