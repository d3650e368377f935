"""Benchmarks. Each module prints its own figures, is bounded, and stops by itself."""
