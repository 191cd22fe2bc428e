"""One movable clock for the tests' DeepTutor and for a service that runs in this process."""

import os
import struct
import time
from zoneinfo import ZoneInfo

from tests.support.deeptutor import run_at_each_start

VARIABLE = "TEST_CLOCK_FILE"
real_time = time.time

# Runs as DeepTutor's interpreter starts. DeepTutor stamps everything with time.time(), and libfaketime made each of its
# requests several times slower.
_HOOK = f"""
import mmap, os, struct, time
# A virtual environment reads its .pth files twice.
if os.environ.get("{VARIABLE}") and time.time.__name__ == "time":
    with open(os.environ["{VARIABLE}"], "rb") as file:
        offset = mmap.mmap(file.fileno(), 8, access=mmap.ACCESS_READ)
    time.time = lambda real=time.time, offset=offset, unpack=struct.unpack: real() + unpack("d", offset)[0]
"""


def machine_zone():
    """It differs with the hour at which the tests run, so a fixed time in UTC can fall on either of two study days."""
    return ZoneInfo(os.environ["TZ"])


class Clock:
    def __init__(self, file):
        self.file = file
        file.touch()
        self._move(0)

    def time(self):
        return real_time() + self._offset

    def set(self, moment):
        self._move(moment.timestamp() - real_time())

    def advance(self, seconds):
        self._move(self._offset + seconds)

    def reset(self):
        self._move(0)

    def _move(self, offset):
        self._offset = offset
        with self.file.open("r+b") as file:
            file.write(struct.pack("d", offset))


def let_the_clock_move(python):
    run_at_each_start(python, "test_clock", _HOOK)
