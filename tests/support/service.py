"""The service on loopback: in a thread where a test needs to reach inside, or as the process that an owner starts."""

import asyncio
import atexit
import os
import re
import secrets
import socket
import ssl
import subprocess
import sys
import threading
import time
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import uvicorn

ROOT = Path(__file__).parents[2]
MANAGE = [sys.executable, str(ROOT / "manage_mcp.py")]
LIST_TOOLS = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}

# Bound and never listening: a request that misses its mock is refused by a socket of our own.
_unserved = socket.socket()
_unserved.bind(("127.0.0.1", 0))
atexit.register(_unserved.close)
FAKE_DEEPTUTOR = f"http://127.0.0.1:{_unserved.getsockname()[1]}"
# For plain HTTP. By default each client would load every root certificate.
NO_TRUST = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def free_port():
    """A port below those that the system gives to outgoing connections, so that none takes it during a restart."""
    while True:
        port = 10_000 + secrets.randbelow(22_000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return value


def is_listening(port, host="127.0.0.1"):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def http_client(url, verify=NO_TRUST, **options):
    return httpx2.Client(base_url=url, trust_env=False, timeout=60, verify=verify, **options)


class PromptServer(uvicorn.Server):
    """Stops when it is told to. uvicorn's own loop looks every 0.1 s, which adds up over a thousand tests."""

    def __init__(self, config):
        super().__init__(config)
        self.told_to_stop = Future()

    async def main_loop(self):
        ticking = asyncio.create_task(super().main_loop())
        await asyncio.wrap_future(self.told_to_stop)
        ticking.cancel()


@contextmanager
def in_thread(app, port=0, **options):
    """Yields the base URL."""
    server = PromptServer(uvicorn.Config(app, host="127.0.0.1", port=port, log_config=None, ws="none", **options))
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        wait_for(lambda: server.started or not thread.is_alive())
        yield f"http://127.0.0.1:{server.servers[0].sockets[0].getsockname()[1]}"
    finally:
        server.told_to_stop.set_result(None)
        thread.join()


def environment(state, **variables):
    base = {"DEEPTUTOR_MCP_STATE_DIR": state, "DEEPTUTOR_BASE_URL": FAKE_DEEPTUTOR, "PYTHONPATH": ROOT}
    return {name: str(value) for name, value in (os.environ | base | variables).items()}


def run(command, state, stdin="", **variables):
    env = environment(state, **variables)
    return subprocess.run(command, cwd=state.parent, env=env, input=stdin, capture_output=True, text=True, timeout=60)


class Process:
    def __init__(self, popen, log):
        self.popen = popen
        self.log = log

    def output(self):
        return self.log.read_text()

    def wait_for(self, pattern, seconds=180):
        def found():
            ended = self.popen.poll() is not None
            match = re.search(pattern, self.output())
            assert match or not ended, self.output()
            return match

        return wait_for(found, seconds)

    @property
    def url(self):
        return self.wait_for(r"(?:MCP URL:|Uvicorn running on) (http://[\d.:]+)")[1]

    def stop(self):
        self.popen.terminate()
        return self.popen.wait(60)


@contextmanager
def started(command, state, **variables):
    log = state.parent / f"output-{time.monotonic_ns()}.log"
    with log.open("w") as output:
        env = environment(state, **variables)
        popen = subprocess.Popen(command, cwd=state.parent, env=env, stdout=output, stderr=output)
    process = Process(popen, log)
    try:
        yield process
    finally:
        process.stop()


def serving(state, *flags, **variables):
    return started([*MANAGE, "serve", "--port", "0", *flags], state, **variables)


def knock(http, key=None, headers=None, path="/mcp"):
    return http.post(path, json=LIST_TOOLS, headers=(bearer(key) if key else {}) | (headers or {}))


def status(http, key=None, headers=None, path="/mcp"):
    return knock(http, key, headers, path).status_code


def call_of(tool, /, **arguments):
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}


def files_under(folder):
    return {path: (path.stat().st_mtime_ns, path.stat().st_mode) for path in (folder, *folder.rglob("*"))}


def everything_in(folder):
    return b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())


def path_of(link):
    """A printed link names the usual address, which is not that of a test's service."""
    return urlsplit(link).path
