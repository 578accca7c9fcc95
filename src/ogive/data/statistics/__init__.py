"""Descriptive statistics, plain and under every design."""
