"""The timing code behind scripts/benchmark."""
