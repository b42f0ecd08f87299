"""Give an image any number of labels."""
