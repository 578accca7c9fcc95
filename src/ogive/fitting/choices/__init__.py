"""Likelihoods that are conditional on a set of rows: matched sets and choices."""
