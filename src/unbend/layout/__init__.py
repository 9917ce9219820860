"""From a weighted graph and a start to a finished map."""
