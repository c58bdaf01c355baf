"""The training loop, evaluation and resuming."""
