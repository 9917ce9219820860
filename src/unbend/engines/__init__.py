"""Where the heavy stages run: in Numba kernels, or on a PyTorch device."""
