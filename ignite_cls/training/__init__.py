"""One launch of a run: its folder, its trainer and its resume."""
