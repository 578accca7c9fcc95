"""Tools for after fitting. Each is written once, for every Fit."""
