"""Turns downloaded files in `raw` into what an engine loads, in `ready`, without PyTorch."""
