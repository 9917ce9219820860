"""Clusters of a neighbour graph, and how far they can be trusted."""
