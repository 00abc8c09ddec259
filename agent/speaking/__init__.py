"""Turns the text of a reply into audio, one clause at a time. Start at `speaker.py`."""
