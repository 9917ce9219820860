"""Dense and sparse linear algebra that gives the same bits on any number of threads."""
