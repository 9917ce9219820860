"""From neighbours to weighted graphs."""
