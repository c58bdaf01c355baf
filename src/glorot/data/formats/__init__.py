"""Readers for the array and image formats that `dataset.path` can name."""
