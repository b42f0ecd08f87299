"""Rendered text: which strings, in which fonts, and how they are made to look."""
