"""Use a trained model. Nothing here needs torch."""
