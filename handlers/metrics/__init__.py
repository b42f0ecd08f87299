"""Ignite metrics whose values do not depend on batches or ranks."""
