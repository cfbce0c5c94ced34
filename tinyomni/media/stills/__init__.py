"""Images, pages and animations to pictures."""
