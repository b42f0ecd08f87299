"""Look at data before training: what it is, and what is wrong with it."""
