"""``fit``: find the best model for some data in the time given."""
