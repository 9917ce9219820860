"""The few inner loops of the device back end: fused by Triton, or as tensor operations."""
