"""Durations: risk sets, Cox's model, parametric models and the product-limit estimate."""
