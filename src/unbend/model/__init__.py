"""A fitted map: how it places new rows, and its file."""
