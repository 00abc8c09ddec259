"""Splits the visitor's audio into turns. Start at `listener.Listener`, which needs no room."""
