"""Arithmetic that knows nothing of surveys: derivatives, coded matrices, Newton's method."""
