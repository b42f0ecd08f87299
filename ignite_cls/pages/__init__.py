"""Whole pages: their ground truth, finding and cutting their lines, and writing what was read. No torch."""
