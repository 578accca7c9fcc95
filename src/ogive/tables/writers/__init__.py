"""One module for each kind of output. Each reads a Layout and knows nothing of statistics."""
