"""The servers of the `study` benchmark, each in a process of its own and seen only from outside."""

import json
import os
import re
import signal
import sqlite3
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPResponse
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from benchmarks.rig import ALLOCATOR, RATE_LIMIT, Rig
from tests.support.deeptutor import ENTRIES, sign_in_to
from tests.support.load import PROTOCOLS, raw_request, socket_to
from tests.support.material import words_of
from tests.support.service import (
    MANAGE,
    Process,
    call_of,
    free_port,
    http_client,
    is_listening,
    path_of,
    run,
    started,
    wait_for,
)

HERE = Path(__file__).parent
SUBJECT = "Words"
LONGEST_WAIT_SECONDS = 3600
# A learner needs at least this long on the upload page. Meanwhile the service starts its worker, and Anki is open too.
SECONDS_TO_PICK_A_FILE = 2


class Client:
    """Calls tools over one kept-alive connection. The SDK's client would add its own time to both sides of a ratio."""

    def __init__(self, url: str, key: str) -> None:
        self._url = url
        self._key = key
        self._socket = None
        self._used_at = 0.0

    def timed(self, tool: str, /, **arguments: object) -> tuple[float, Any]:
        """The seconds from the request's first byte to the answer's last, and the result."""
        self._connect_if_idle()
        request = raw_request(self._key, call_of(tool, **arguments), PROTOCOLS[-1])
        began = time.perf_counter()
        self._socket.sendall(request)
        with HTTPResponse(self._socket) as response:
            response.begin()
            body = response.read()
        self._used_at = time.perf_counter()
        reply = json.loads(body).get("result", {})
        assert "structuredContent" in reply, body[:1000]
        assert not reply.get("isError"), body[:1000]
        content = reply["structuredContent"]
        return self._used_at - began, content.get("result", content)

    def call(self, tool: str, /, **arguments: object) -> Any:
        _, result = self.timed(tool, **arguments)
        return result

    def close(self) -> None:
        if self._socket:
            self._socket.close()

    def _connect_if_idle(self) -> None:
        """A server closes a connection that has been idle for long."""
        if time.perf_counter() - self._used_at > 30:
            self.close()
            self._socket = socket_to(self._url)
            self._socket.settimeout(LONGEST_WAIT_SECONDS)


@contextmanager
def anki_server(folder: Path) -> Iterator[Client]:
    port = free_port()
    command = [sys.executable, HERE / "rivals/anki_server.py", folder, str(port)]
    with started(command, folder / "state", **ALLOCATOR), closing(Client(f"http://127.0.0.1:{port}", "none")) as client:
        wait_for(lambda: is_listening(port))
        yield client


@dataclass
class Relay:
    """Stands between the service and DeepTutor, and knows what has passed."""

    url: str
    process: Process

    def position(self) -> int:
        return self.process.log.stat().st_size

    def requests_since(self, position: int) -> list[str]:
        return [line for line in self._lines_since(position) if not line.isdecimal()]

    def writes_since(self, position: int) -> list[str]:
        return [request for request in self.requests_since(position) if not request.startswith("GET ")]

    def bytes_answered_since(self, position: int) -> int:
        return sum(int(line) for line in self._lines_since(position) if line.isdecimal())

    def wait_until_no_writes_for(self, seconds: float) -> None:
        def is_quiet() -> bool:
            position = self.position()
            time.sleep(seconds)
            return not self.writes_since(position)

        wait_for(is_quiet, LONGEST_WAIT_SECONDS)

    def _lines_since(self, position: int) -> list[str]:
        with self.process.log.open() as log:
            log.seek(position)
            return log.read().splitlines()


@contextmanager
def relay_before(rig: Rig) -> Iterator[Relay]:
    port = free_port()
    command = [sys.executable, HERE / "relay.py", str(port), str(urlsplit(rig.deeptutor.url).port)]
    with started(command, rig.folder / "state") as process:
        wait_for(lambda: is_listening(port))
        yield Relay(f"http://127.0.0.1:{port}", process)


@contextmanager
def deeptutor_hung(rig: Rig) -> Iterator[None]:
    """DeepTutor takes connections, and answers nothing."""
    os.kill(rig.deeptutor.process.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(rig.deeptutor.process.pid, signal.SIGCONT)


@dataclass
class Learner:
    workspace: str
    key: str


class Installation:
    """A new state folder, with one learner whose workspace in DeepTutor is empty."""

    def __init__(self, rig: Rig, relay: Relay) -> None:
        self.rig = rig
        self.relay = relay
        self.state = Path(tempfile.mkdtemp(dir=rig.folder)) / "state"
        self._variables = sign_in_to(rig.deeptutor) | {"DEEPTUTOR_BASE_URL": relay.url}
        self.learner = self.add_learner("learner")

    def add_learner(self, name: str) -> Learner:
        workspace = self.rig.api.new_workspace()
        added = run([*MANAGE, "add", name, "--workspace", workspace], self.state, **self._variables)
        assert added.returncode == 0, added.stderr
        return Learner(workspace, added.stdout.strip())

    @contextmanager
    def serving(self, *, traced: bool = False) -> Iterator["Service"]:
        program = [sys.executable, "-P", HERE / "traced.py"] if traced else MANAGE
        variables = self._variables | ALLOCATOR | {"DEEPTUTOR_MCP_RATE_LIMIT": RATE_LIMIT}
        with (
            started([*program, "serve", "--port", "0"], self.state, **variables) as process,
            closing(Client(process.url, self.learner.key)) as client,
        ):
            yield Service(process, client)

    def cards_in_deeptutor(self) -> int:
        return self.rig.api.get(ENTRIES, self.learner.workspace, limit=1)["total"]

    def wait_for_copy(self, cards: int) -> None:
        def is_copied() -> bool:
            self.relay.wait_until_no_writes_for(2)
            return self.cards_in_deeptutor() >= cards

        wait_for(is_copied, LONGEST_WAIT_SECONDS)

    def ledger_bytes(self) -> int:
        """The size of the ledgers' pages. The files' sizes would count a page again while it is in the WAL."""
        total = 0
        for file in self.state.rglob("ledger.sqlite3"):
            with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True, timeout=60)) as db:
                (size,) = db.execute(
                    "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
                ).fetchone()
            total += size
        return total

    def ledger_file_bytes(self) -> int:
        return sum(file.stat().st_size for file in self.state.rglob("ledger.sqlite3*"))


@dataclass
class Service:
    process: Process
    client: Client

    @property
    def pid(self) -> int:
        return self.process.popen.pid

    def upload_link(self) -> str:
        return path_of(self.client.call("add_material", subject=SUBJECT, confirm=True)["upload_url"])

    def upload(self, link: str, package: Path, cards: int, *, opens_the_page: bool = True) -> float:
        """Returns the seconds from sending the file until the page shows the receipt."""
        content = package.read_bytes()
        with http_client(self.process.url) as http:
            if opens_the_page:
                http.get(link)
                time.sleep(SECONDS_TO_PICK_A_FILE)
            began = time.perf_counter()
            page = http.post(link, files={"file": (package.name, content)}, timeout=LONGEST_WAIT_SECONDS)
            while 'http-equiv="refresh"' in page.text:
                # The page may be opened 60 times a minute.
                time.sleep(1.1)
                page = http.get(link)
            seconds = time.perf_counter() - began
        assert f"Cards added: {cards} " in words_of(page), words_of(page)
        return seconds

    def export(self, package: Path) -> float:
        """Returns the seconds from asking for the link to the file's last byte."""
        with http_client(self.process.url) as http:
            began = time.perf_counter()
            link = self.client.call("export_cards", subject=SUBJECT)["url"]
            download = http.get(path_of(link), timeout=LONGEST_WAIT_SECONDS)
            seconds = time.perf_counter() - began
        assert download.is_success, download.text
        package.write_bytes(download.content)
        return seconds

    def take_trace(self) -> dict[str, Any]:
        """What a traced service has done since it was last asked."""

        def traces() -> list[str]:
            return re.findall(r"(?m)^traced (.*)\n", self.process.output())

        count = len(traces())
        os.kill(self.pid, signal.SIGUSR1)
        (trace,) = wait_for(lambda: traces()[count:])
        return json.loads(trace)
