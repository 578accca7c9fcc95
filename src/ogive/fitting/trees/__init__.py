"""Regression and classification trees (Breiman, Friedman, Olshen and Stone 1984)."""
