"""Gets a unit's text from the model: what to ask, when to ask again, and what to believe. Needs only numpy."""
