"""Estimates how long a text takes to say, since no voice or model gives times for its words."""

_SECONDS_A_LETTER, _SECONDS_A_SYLLABLE = 0.07, 0.26


def seconds_to_say(text: str) -> float:
    """At a little under a usual pace. A digit is a syllable, as is a Chinese character."""
    syllables = sum(each.isdigit() or (each >= "\u3000" and each.isalpha()) for each in text)
    return syllables * _SECONDS_A_SYLLABLE + (len(text) - syllables) * _SECONDS_A_LETTER
