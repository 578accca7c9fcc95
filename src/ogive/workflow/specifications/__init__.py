"""Sensitivity analysis: one question asked of many specifications."""
