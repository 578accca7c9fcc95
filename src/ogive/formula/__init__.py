"""Formulas: parse them, learn from the data, build the coded model matrix."""
