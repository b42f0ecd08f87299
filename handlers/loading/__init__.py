"""Batches as a function of the step, for the trainer and for ``ResumableLoader``."""
