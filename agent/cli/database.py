"""The command that moves stored data to PostgreSQL."""

import asyncio

from ..config import setting
from ..errors import SetupError
from ..storage import transfer
from ..storage.backends import DATABASE_URL


def copy_to_postgres() -> None:
    """Copy the data directory's conversations and records into NEVERMUTE_DATABASE_URL."""
    if not (url := setting(DATABASE_URL)):
        raise SetupError(f"set {DATABASE_URL} to the PostgreSQL database to copy into")
    rows = asyncio.run(transfer.copy_to_postgres(url))
    counts = (f"{name}: {rows.get(name, 0)}" for name in ("conversations", "calls", "turns"))
    print(f"Copied {', '.join(counts)}. The SQLite files are still there.")
