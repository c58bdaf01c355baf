"""Per-layer statistics of any nn.Module."""
