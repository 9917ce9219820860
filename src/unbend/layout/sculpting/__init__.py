"""The moves of Manifold Sculpting."""
