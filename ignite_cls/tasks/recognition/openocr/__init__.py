"""Recognisers whose model, loss, decoding and label ops are OpenOCR's own."""
