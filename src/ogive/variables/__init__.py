"""What a column means: labels, categories and their codes."""
