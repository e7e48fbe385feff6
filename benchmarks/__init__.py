"""Benchmarks and the soak. See docs/reference/benchmarks.md."""
