"""The search among sparse rows."""
