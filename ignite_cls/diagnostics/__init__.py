"""Examine a config before it is trained: check, profile and find-lr."""
