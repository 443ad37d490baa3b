"""A timeline analyzer for GPU programs."""
