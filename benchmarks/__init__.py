"""Long runs and timings. See docs/performance.md."""
