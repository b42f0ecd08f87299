"""Write and read checkpoints safely."""
