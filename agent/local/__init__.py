"""Models that run on this machine, and the host that serves them: `python -m agent.local`.

Importing this package loads nothing heavy and does not need the `local` extra.
"""

from agent.local.catalog import CATALOG as CATALOG
from agent.local.catalog import LocalModel as LocalModel
from agent.local.store import candidates as candidates
from agent.local.store import download as download
from agent.local.store import installed as installed
from agent.local.store import is_cached as is_cached
from agent.local.store import obtain as obtain

__all__: list[str] = []
