"""Files as people have them, turned into rows, and maps turned back into files."""
