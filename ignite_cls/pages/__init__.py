"""Whole pages: their ground truth, finding and cutting their lines, and writing what was read. No torch."""

SUFFIXES = {"text": ".txt", "json": ".json", "alto": ".xml", "page": ".xml", "hocr": ".hocr", "pdf": ".pdf"}
"""Of the formats that ``read`` writes."""
