"""Kills, freezes and restarts one process at a time, while callers talk and book."""
