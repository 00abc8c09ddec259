"""Joins a room as a visitor with no browser. `talk`, `doctor` and the load test use it."""
