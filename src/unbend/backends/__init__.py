"""Where the heavy steps run: in Numba kernels, or on a PyTorch device."""
