"""Makes the compact model of a fitted map."""
