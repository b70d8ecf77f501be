"""Speed and accuracy beside other software. `python -m benchmarks` writes the docs' tables."""
