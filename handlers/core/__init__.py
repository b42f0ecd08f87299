"""What the handlers share: events, the run's state, and exchanges between ranks."""
