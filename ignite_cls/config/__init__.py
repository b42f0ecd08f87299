"""Reading, merging and checking configs. Nothing here imports torch."""
