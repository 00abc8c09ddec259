import json
import re
import shutil
import signal
from pathlib import Path

import pytest

from tests.support.audio import CLIPS
from tests.support.processes import alive, eventually

pytestmark = pytest.mark.slow


def test_ctrl_c_reports_the_turns_so_far_and_leaves_no_process(start, livekit_program):
    shutil.copy(CLIPS / "en_stop.wav", "wait.wav")  # which the stand-in answers briefly
    options = ("--stand-ins", "--clip", "wait.wav", "--callers", 1, "--duration", 150)
    test = start("agent", "loadtest", *options, until="answered")
    assert eventually(lambda: re.search(r" [1-9]\d*/\d+ answered", test.log), 90), test.log
    processes = test.descendants()
    test.process.send_signal(signal.SIGINT)
    assert test.process.wait(60) == 130
    assert eventually(lambda: not alive(processes))
    report = json.loads(Path("loadtest.json").read_text())
    assert report["interrupted"]
    assert report["summary"]["calls"] == {"completed": 1}
    assert report["summary"]["stages"]
    assert "Interrupted" in Path("loadtest.html").read_text()
