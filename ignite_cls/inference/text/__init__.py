"""Turn a recogniser's frames into text."""
