"""Checks each part of a set-up, and says how to fix each part that fails."""
