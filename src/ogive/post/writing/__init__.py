"""A model in sentences: what it found, and how it was made."""
