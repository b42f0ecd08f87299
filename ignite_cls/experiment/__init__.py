"""Where a config meets objects: a task, its model and its data. It knows no task and no handler by name."""
