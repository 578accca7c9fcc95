"""Likelihoods. A family knows nothing of formulas, weights, designs or files."""
