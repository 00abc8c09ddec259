"""The product's commands as real processes."""

import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil


def python(module, *arguments):
    return [sys.executable, "-m", module, *map(str, arguments)]


def run(*arguments, module="agent", seconds=120, **options):
    command = python(module, *arguments)
    return subprocess.run(command, capture_output=True, text=True, timeout=seconds, **options)


def eventually(holds, seconds=10):
    deadline = time.monotonic() + seconds
    while not (result := holds()) and time.monotonic() < deadline:
        time.sleep(0.02)
    return result


@dataclass
class Running:
    process: subprocess.Popen
    log_file: Path

    @property
    def log(self):
        return self.log_file.read_text()

    def wait_for(self, text, seconds=120):
        eventually(lambda: text in self.log or self.process.poll() is not None, seconds)
        assert text in self.log, self.log

    def descendants(self):
        with suppress(psutil.NoSuchProcess):
            return psutil.Process(self.process.pid).children(recursive=True)
        return []


@contextmanager
def running(command, log_file, **options):
    with log_file.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, **options)
    started = Running(process, log_file)
    try:
        yield started
    finally:
        descendants = started.descendants()
        process.kill()
        process.wait()
        for descendant in descendants:
            with suppress(psutil.NoSuchProcess):
                descendant.kill()
        print(started.log)  # which pytest shows if the test failed


def alive(processes):
    def is_alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        return False

    return list(filter(is_alive, processes))
