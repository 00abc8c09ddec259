"""The LiveKit worker, and one call from joining its room to hanging up. Start at `job.py`."""

PRELOAD = "agent.call.preload"
