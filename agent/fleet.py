"""Old public names, kept for compatibility. The code is in `cluster/`."""

from .cluster.cluster import Cluster, Kind
from .cluster.cluster import HealthStatus as Standing

__all__ = ["Fleet", "Kind", "Standing"]


class Fleet(Cluster):
    speech_vitals = Cluster.speech_health
