"""Converts Chinese text between Simplified and Traditional characters."""

import functools

import opencc


def simplified(text: str) -> str:
    return str(_converter("t2s").convert(text.encode(errors="replace").decode()))


def traditional(text: str) -> str:
    return str(_converter("s2tw").convert(text))  # plain s2t gives archaic forms, such as 喫 and 爲


@functools.cache
def _converter(direction: str) -> opencc.OpenCC:
    return opencc.OpenCC(direction)
