"""Ends a command that has joined a room, without tearing Python down.

Python kills a thread that calls into it during teardown. LiveKit's threads may still be
delivering a room's last events then, and killing one of them aborts the process.
"""

import atexit
import logging
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_UNFLUSHED = 120  # Python's own status for output that could not be written

has_joined_a_room = threading.Event()
"""Other commands are torn down as usual, since users' tools may have files left to flush."""


@contextmanager
def exit_before_teardown() -> Iterator[None]:
    """Keep the block's exit status, and leave with it once later exit handlers have run."""
    status = 1
    atexit.register(lambda: _leave(status))
    try:
        yield
        status = 0
    except SystemExit as ending:
        status = ending.code if isinstance(ending.code, int) else int(ending.code is not None)
        raise


def _leave(status: int) -> None:
    if not has_joined_a_room.is_set():
        return
    logging.shutdown()
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            status = _UNFLUSHED
    os._exit(status)
