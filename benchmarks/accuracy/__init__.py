"""Accuracy suites. Each module's `run()` returns its tables by name."""
