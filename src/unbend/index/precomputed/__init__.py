"""Distances and neighbours that the caller has found."""
