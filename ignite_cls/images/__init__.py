"""Decode a picture, and bring it to a model's size. Nothing here is random, or needs torch."""
