"""Shares health and limits between every call and web server, on one machine or many."""

from .fleet import Fleet, Kind, Standing

__all__ = ["Fleet", "Kind", "Standing"]
