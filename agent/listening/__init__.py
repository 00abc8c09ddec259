"""Turns the visitor's audio into turns. `listener.Listener` is the way in, and needs no room."""
