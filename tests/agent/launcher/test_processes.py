"""When a dead child is restarted, and with which config."""

from pathlib import Path

import psutil
import pytest

from agent.config.last_good import LAST_GOOD_FILE
from agent.errors import SetupError
from agent.launcher.local_server import Scope
from agent.launcher.processes import Child, Restarter
from agent.launcher.reloading import starting_config
from tests.support.processes import alive, eventually


class Doomed:
    starts = 0

    def cause_of_death(self):
        return "the worker stopped with status 3"

    def stop(self):
        pass

    def start(self):
        self.starts += 1


def test_pauses_grow_until_the_cause_ends_it_all():
    restarter = Restarter(child := Doomed(), started=0)
    starts = []
    for second in range(20):
        restarter.check(second)
        starts.append(child.starts)
    assert [starts.index(nth) for nth in range(1, 6)] == [0, 2, 5, 10, 19]
    with pytest.raises(SetupError, match="5 restarts in a row: the worker stopped with status 3"):
        restarter.check(20)


def test_a_child_that_dies_once_an_hour_is_always_restarted_at_once():
    restarter = Restarter(child := Doomed(), started=0)
    for hour in range(1, 11):
        restarter.check(hour * 3600)
        assert child.starts == hour


def test_what_a_dead_child_leaves_behind_is_killed():
    pids = Path("pids")
    with Child("it", ["sh", "-c", "trap '' TERM; sleep 60 & echo $$ $! >pids; wait"]) as child:
        assert eventually(lambda: pids.exists() and pids.read_text())
        parent, orphan = (psutil.Process(int(pid)) for pid in pids.read_text().split())
        parent.kill()
        assert eventually(child.cause_of_death) == "it was killed by signal 9"
        Restarter(child, started=0, deaths=1).check(1)
        assert eventually(lambda: not alive([orphan]))


@pytest.mark.parametrize("slip", ["projects: [", ""])
def test_a_restart_keeps_the_last_good_config(configure, monkeypatch, slip):
    monkeypatch.setenv(LAST_GOOD_FILE, "kept")
    configure(name="Ada")
    starting_config(Scope(speech=True))
    Path("nevermute.yaml").write_text(slip)
    assert starting_config(Scope(speech=True)).project("1").name == "Ada"
