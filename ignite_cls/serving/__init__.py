"""``serve``: a model behind HTTP."""
