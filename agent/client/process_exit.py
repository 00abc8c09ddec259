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

_FLUSH_FAILED_STATUS = 120  # Python's exit status when it cannot flush the output

has_joined_a_room = threading.Event()
"""If not set, Python exits as usual, because users' tools may have files to flush."""


@contextmanager
def exit_before_teardown() -> Iterator[None]:
    """Exit with the block's status, after the exit handlers that are registered later have run."""
    status = 1
    atexit.register(lambda: _exit_now(status))
    try:
        yield
        status = 0
    except SystemExit as ending:
        status = ending.code if isinstance(ending.code, int) else int(ending.code is not None)
        raise


def _exit_now(status: int) -> None:
    if not has_joined_a_room.is_set():
        return
    logging.shutdown()
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            status = _FLUSH_FAILED_STATUS
    os._exit(status)
