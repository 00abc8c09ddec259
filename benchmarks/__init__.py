"""Benchmarks against LiveKit's own components. docs/benchmarks.md has the results."""
