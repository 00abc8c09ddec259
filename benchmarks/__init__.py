"""Measurements beside a peer, on stand-in services. docs/benchmarks.md has the results."""
