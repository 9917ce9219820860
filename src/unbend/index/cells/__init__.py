"""The approximate index, which sorts rows into cells."""
