"""Use a trained model: predict with it, or export it."""
