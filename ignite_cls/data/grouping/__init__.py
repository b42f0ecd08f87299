"""Find the samples that belong together, so that a split keeps them on one side."""
