"""Simulations that record what happened, and score it."""
