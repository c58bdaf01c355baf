"""Shapeset-3×2, the paper's synthetic data set."""
