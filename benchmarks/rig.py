"""A new real DeepTutor, the service as its own process, and that process's CPU time, memory and writes."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from deeptutor_mcp.embedded.instance import EmbeddedDeepTutor
from tests.support.client import SyncClient, over_http
from tests.support.deeptutor import DeepTutorApi, installed_deeptutor, owners_api, sign_in_to
from tests.support.model import ScriptedModel
from tests.support.service import MANAGE, ROOT, in_thread, run, serving

# High enough never to refuse, but still counting.
RATE_LIMIT = 1_000_000
# As the systemd unit sets them. A rival's server gets them too.
ALLOCATOR = dict(re.findall(r"(MALLOC_\w+)=(\d+)", (ROOT / "deploy/deeptutor-mcp.service").read_text()))


@dataclass
class Rig:
    folder: Path
    deeptutor: EmbeddedDeepTutor
    api: DeepTutorApi

    @contextmanager
    def service(self, *, with_worker: bool = True) -> Iterator[tuple[SyncClient, int]]:
        """A client of a newly started service, and the service's process id."""
        state = self.folder / "state"
        key = run([*MANAGE, "rotate"], state).stdout.strip()
        variables = sign_in_to(self.deeptutor)
        if with_worker:
            variables |= {"DEEPTUTOR_PYTHON": self.deeptutor.python, "DEEPTUTOR_HOME": self.deeptutor.home}
        with (
            serving(state, DEEPTUTOR_MCP_RATE_LIMIT=RATE_LIMIT, **variables) as process,
            over_http(f"{process.url}/mcp", key) as client,
        ):
            yield client, process.popen.pid

    def notebook_file(self, notebook_id: str) -> Path:
        """For adding many records at once: DeepTutor's API rewrites the whole file for each."""
        (file,) = self.deeptutor.home.glob(f"data/user/**/notebook/{notebook_id}.json")
        return file


@contextmanager
def new_rig() -> Iterator[Rig]:
    model = ScriptedModel()
    with tempfile.TemporaryDirectory() as folder, in_thread(model.app) as model.url:
        model.configure(home := Path(folder, "home"))
        with EmbeddedDeepTutor(installed_deeptutor(), home) as deeptutor, closing(owners_api(deeptutor)) as api:
            yield Rig(Path(folder), deeptutor, api)


def cpu_seconds(pid: int) -> float:
    """Of all its threads, from the scheduler's own count: the usual one moves in steps of 10 ms."""
    threads = psutil.Process(pid).threads()
    return sum(int(Path(f"/proc/{pid}/task/{each.id}/schedstat").read_text().split()[0]) for each in threads) / 1e9


def megabytes(pid: int, *, peak: bool = False) -> float:
    field = "VmHWM" if peak else "VmRSS"
    return int(re.findall(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) * 1024 / 1e6


def bytes_written(pid: int) -> int:
    """What a process and its ended children have sent to the disk, less what was deleted before it got there."""
    counts = dict(re.findall(r"(\w+): (\d+)", Path(f"/proc/{pid}/io").read_text()))
    assert int(counts["write_bytes"]), "No writes are counted. Point TMPDIR at a folder on a disk."
    return int(counts["write_bytes"]) - int(counts["cancelled_write_bytes"])


def reset_peak(pid: int) -> float:
    """Returns the present size."""
    Path(f"/proc/{pid}/clear_refs").write_text("5")
    return megabytes(pid)
