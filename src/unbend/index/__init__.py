"""Indexes of stored rows, and the search for their neighbours."""
