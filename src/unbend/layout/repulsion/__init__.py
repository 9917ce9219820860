"""t-SNE's repulsion between all pairs of rows, summed over a tree."""
