"""Score a model on evaluation sets."""
