"""Run these from the repository's root, as in `python -m benchmarks.search DATA`."""
