"""Fixed effects that are fitted, but have no coefficients."""
