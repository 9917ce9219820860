"""How kernels compile and how blocks of work run on threads."""
