"""Status, search and the review page."""
