"""unbend beside its peers. Run `python -m benchmarks --help` from the root of a clone."""
