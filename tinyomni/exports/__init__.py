"""Datasets and subtitles. The name `export` is taken by the public function."""
