"""A small network that stands in for `transform`. It is used and loaded with NumPy alone."""
