"""The CUDA engines, `triton` and `cuda_graph`. See docs/gpu.md."""
