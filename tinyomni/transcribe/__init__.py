"""A unit to its text: what to ask the model, when to retry, and what to keep."""
