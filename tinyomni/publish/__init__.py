"""From an output to its uses: datasets, subtitles, the review page, search and scores."""
