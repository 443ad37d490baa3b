"""Chrome trace JSON, in the dialects of PyTorch, JAX, the ROCm tools and Lanescope itself."""
