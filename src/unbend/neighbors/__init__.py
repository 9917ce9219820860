"""Nearest neighbours: prepared rows, and indexes made of plain arrays."""
