"""Where rows live, and how a function is summed over them."""
