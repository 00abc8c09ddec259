"""Measures how much a project's persona changes when a backup model answers for the primary."""
