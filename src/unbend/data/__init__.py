"""Input checks, metrics, and the forms in which rows are stored."""
