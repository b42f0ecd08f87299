"""Sources of labelled images. None of them knows the task: a label is always a string."""
