"""From files to batches: readers, sources, transforms, the order of samples, and loaders."""
