"""Helpers for Chinese and English text, which any package may use."""
