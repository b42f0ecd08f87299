"""Errors with which a handler ends a run. Their messages are complete without a traceback."""


class TrainingError(RuntimeError):
    """The run cannot go on: it diverged, or its state cannot be written."""


class DataError(ValueError):
    """The run cannot go on until its files are mended."""
