"""Shares health and limits between all calls and web servers, on one machine or many."""

from .cluster import Cluster as Cluster
