"""Starting positions for a layout."""
