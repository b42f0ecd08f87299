"""Readers of the files and folders that people make by hand."""
