"""The back end for GPUs. It keeps the rows and the edges on a PyTorch device."""
