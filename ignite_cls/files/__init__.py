"""Find and read files, also inside archives."""
