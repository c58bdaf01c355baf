"""Infrastructure that is independent of experiments."""
