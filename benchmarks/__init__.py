"""Benchmarks and the soak. See docs/benchmarks.md."""
