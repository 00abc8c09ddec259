"""Ends a process that has loaded LiveKit's native library, without tearing Python down."""

import atexit
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def exit_before_teardown() -> Iterator[None]:
    """Keep the block's exit status, and leave with it once later exit handlers have run.

    Python kills a thread that calls into it during teardown. LiveKit's threads may still be
    delivering a room's last events then, and killing one of them aborts the process.
    """
    status = 1

    @atexit.register
    def leave() -> None:
        if "livekit.rtc" in sys.modules:
            for stream in filter(None, (sys.stdout, sys.stderr)):
                stream.flush()
            os._exit(status)

    try:
        yield
        status = 0
    except SystemExit as ending:
        status = ending.code if isinstance(ending.code, int) else int(ending.code is not None)
        raise
