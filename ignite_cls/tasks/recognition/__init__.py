"""One line of text for each image."""
