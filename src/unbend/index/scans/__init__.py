"""The inner loops, which compare dense rows."""
