"""Where the work runs: the device, the precision, and the ranks."""
