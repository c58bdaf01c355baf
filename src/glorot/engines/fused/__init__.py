"""The CPU engine: compiled kernels that fuse each weight gradient with its update."""
