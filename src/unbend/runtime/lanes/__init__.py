"""The vector type of the kernels, and what they can do with it."""
