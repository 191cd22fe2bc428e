"""Finds an embedded DeepTutor that another process is running, for commands that need to ask DeepTutor."""

from filelock import FileLock, Timeout

from deeptutor_mcp.embedded.home import RUNNING_LOCK, connected, embedded_folder, home_of, recorded_port
from deeptutor_mcp.settings import Settings


def with_running_deeptutor(settings: Settings) -> Settings:
    for demo in (False, True):
        home = home_of(embedded_folder(settings), demo=demo)
        if (home / RUNNING_LOCK).exists():
            try:
                FileLock(home / RUNNING_LOCK, timeout=0).acquire().lock.release()
            except Timeout:
                return connected(settings, home, recorded_port(home))
    return settings
