"""Seed groups, learning-rate ranking, statistical tests and the paper's numbers."""
