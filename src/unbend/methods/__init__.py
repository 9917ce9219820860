"""Each method as its `Settings` and a function `fit(neighbors, settings, run, y)`."""
