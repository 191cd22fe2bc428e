"""The bridge's own cost against a replayed DeepTutor, beside FastMCP."""

import json
import re
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median, quantiles
from typing import Any

from benchmarks.load import send
from benchmarks.rig import ALLOCATOR, RATE_LIMIT, cpu_seconds, megabytes, new_rig
from deeptutor_mcp.auth.administration import Administration
from deeptutor_mcp.doctor.deeptutor import route_name
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.tools import TOOLS
from tests.support.load import PROTOCOLS, raw_request
from tests.support.routes import routes_in_use
from tests.support.service import LIST_TOOLS, MANAGE, call_of, environment, free_port, is_listening, started, wait_for

# Many short rounds, because a machine's speed drifts within seconds.
ROUNDS, CALLS, LISTS, STARTS, CLIENTS, LONG_RUN = 25, 320, 10, 7, 64, 50_000
MARK = "Speed in km/h"
READ = call_of("get_notebook", notebook_id="0a1b2c3d")
HERE = Path(__file__).parent
OURS, FASTMCP = "ours", "FastMCP"


@dataclass
class Bench:
    state: Path
    upstream: str
    keys: list[str]
    document: Path

    def command(self, name: str, port: int | None) -> list[Any]:
        """With no port, for stdio."""
        if name == OURS:
            return [*MANAGE, "serve", "--port", str(port)] if port else [sys.executable, "-m", "deeptutor_mcp"]
        script = [HERE / "rivals/from_openapi.py", self.document]
        return [sys.executable, *script, self.upstream, *([str(port)] if port else [])]

    @property
    def variables(self) -> dict[str, object]:
        # As `setup` leaves a new installation.
        public = {"DEEPTUTOR_MCP_OAUTH": "true", "DEEPTUTOR_MCP_PUBLIC_URL": "https://tutor.example.org"}
        return public | ALLOCATOR | {"DEEPTUTOR_BASE_URL": self.upstream, "DEEPTUTOR_MCP_RATE_LIMIT": RATE_LIMIT}

    @contextmanager
    def running(self, name: str) -> Iterator[tuple[int, int]]:
        """Its port and process id, once it has answered a call."""
        port = free_port()
        with started(self.command(name, port), self.state, **self.variables) as process:
            wait_for(lambda: is_listening(port))
            self.call(port, PROTOCOLS[0], 1)
            yield port, process.popen.pid

    def call(self, port: int, protocol: str, total: int, clients: int = 1) -> None:
        send(
            port,
            [raw_request(key, READ, protocol) for key in self.keys[:clients]],
            total,
            MARK.encode(),
        )

    def list_tools(self, port: int, protocol: str, total: int) -> bytes:
        listed = send(port, [raw_request(self.keys[0], LIST_TOOLS, protocol)], total, b'"tools":')
        assert len(json.loads(listed)["result"]["tools"]) == len(TOOLS)
        return listed


def record() -> tuple[bytes, dict[str, Any]]:
    """A real notebook of about 1 KB, and DeepTutor's OpenAPI document."""
    with new_rig() as rig:
        notebook_id = rig.api.new_notebook()
        for _ in range(2):
            rig.api.new_record(notebook_id, title=MARK, output="Distance over time. " * 11)
        return rig.api.http.get(f"/api/notebooks/{notebook_id}").content, rig.api.get("/openapi.json")


def narrowed(document: dict[str, Any]) -> dict[str, Any]:
    """As many of the routes that we use as we have tools, with only the schemas that they need."""
    used, paths = routes_in_use(), defaultdict(dict)
    operations = [
        (path, method, operation)
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
        if route_name(method, path) in used
    ]
    for path, method, operation in sorted(operations, key=lambda each: "/notebooks" not in each[0])[: len(TOOLS)]:
        paths[path][method] = operation
    paths["/api/notebooks/{notebook_id}"]["get"]["operationId"] = "get_notebook"
    schemas: dict[str, Any] = {}
    while missing := set(re.findall(r"#/components/schemas/([^\"]+)", json.dumps([paths, schemas]))) - set(schemas):
        schemas |= {name: document["components"]["schemas"][name] for name in missing}
    return document | {"paths": paths, "components": {"schemas": schemas}}


@contextmanager
def prepared(reply: bytes, document: dict[str, Any]) -> Iterator[Bench]:
    with tempfile.TemporaryDirectory() as name:
        folder, port = Path(name), free_port()
        (folder / "reply.json").write_bytes(reply)
        (folder / "openapi.json").write_text(json.dumps(narrowed(document)))
        administration = Administration(Settings(DEEPTUTOR_MCP_STATE_DIR=folder / "state"))
        keys = [administration.add(f"client-{number}") for number in range(CLIENTS)]
        with started([sys.executable, HERE / "replay.py", folder / "reply.json", str(port)], folder / "state"):
            wait_for(lambda: is_listening(port))
            yield Bench(folder / "state", f"http://127.0.0.1:{port}", keys, folder / "openapi.json")


def cpu_ms(pid: int, count: int, work: Callable[..., object], *arguments: object) -> float:
    before = cpu_seconds(pid)
    work(*arguments)
    return (cpu_seconds(pid) - before) * 1000 / count


def compare_cpu(bench: Bench, rounds: int = ROUNDS) -> None:
    samples: dict[tuple[str, str, str], list[float]] = defaultdict(list)
    with ExitStack() as stack:
        # A process for each number of clients: connections left by many would make a lone client's calls dearer.
        servers = {
            (name, clients): stack.enter_context(bench.running(name))
            for name in (OURS, FASTMCP)
            for clients in (1, CLIENTS)
        }
        names = [OURS, FASTMCP]
        # The first round warms up, and is dropped.
        for _ in range(rounds + 1):
            names.append(names.pop(0))
            for protocol in PROTOCOLS:
                for task, clients in (("call", 1), (f"call, {CLIENTS} clients", CLIENTS)):
                    for name in names:
                        port, pid = servers[name, clients]
                        cost = cpu_ms(pid, CALLS, bench.call, port, protocol, CALLS, clients)
                        samples[task, protocol, name].append(cost)
                for name in (OURS, FASTMCP):
                    port, pid = servers[name, 1]
                    samples["list", protocol, name].append(cpu_ms(pid, LISTS, bench.list_tools, port, protocol, LISTS))
        sizes = {name: len(bench.list_tools(servers[name, 1][0], PROTOCOLS[0], 1)) for name in (OURS, FASTMCP)}

    def ratio(upper: list[float], lower: list[float]) -> str:
        each = [one / other for one, other in zip(upper[1:], lower[1:], strict=True)]
        low, middle, high = quantiles(each, n=4)
        return f"{middle:.2f} ({low:.2f} to {high:.2f})"

    print(f"CPU ms per request, and ours as a share of FastMCP's: median (quartiles) of {rounds} rounds")
    for task, protocol in sorted({key[:2] for key in samples}):
        ours, theirs = (samples[task, protocol, name] for name in (OURS, FASTMCP))
        costs = f"ours {median(ours[1:]):.2f} | {FASTMCP} {median(theirs[1:]):.2f}"
        print(f"  {task:<17} {protocol}  {costs} | {ratio(ours, theirs)}")
    print(f"Bytes of the list of {len(TOOLS)} tools: {sizes}", flush=True)


def first_answer_over_stdio(bench: Bench, name: str) -> float:
    hello = {"protocolVersion": PROTOCOLS[0], "capabilities": {}, "clientInfo": {"name": "b", "version": "1"}}
    conversation = (
        [{"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello}],
        [{"jsonrpc": "2.0", "method": "notifications/initialized"}, READ],
    )
    env, began = environment(bench.state, **bench.variables), time.perf_counter()
    with subprocess.Popen(
        bench.command(name, None), env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as server:
        for messages in conversation:
            print(*map(json.dumps, messages), sep="\n", file=server.stdin, flush=True)
            answer = server.stdout.readline()
        assert MARK in answer, answer
        return time.perf_counter() - began


def compare_start(bench: Bench) -> None:
    samples: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for _ in range(STARTS):
        for name in (OURS, FASTMCP):
            began = time.perf_counter()
            with bench.running(name) as (port, pid):
                samples["Seconds to the first answer, HTTP"][name].append(time.perf_counter() - began)
                bench.list_tools(port, PROTOCOLS[0], 1)
                samples["MB resident, idle after a call and a list"][name].append(megabytes(pid))
            samples["Seconds to the first answer, stdio"][name].append(first_answer_over_stdio(bench, name))
    for figure, by_name in samples.items():
        ours, theirs = median(by_name[OURS]), median(by_name[FASTMCP])
        print(f"{figure}: ours {ours:.2f}, {FASTMCP} {theirs:.2f}, ratio {ours / theirs:.2f}", flush=True)


def measure_growth(bench: Bench) -> None:
    with bench.running(OURS) as (port, pid):
        sizes = [megabytes(pid)]
        for part in range(10):
            bench.call(port, PROTOCOLS[part % 2], LONG_RUN // 10, clients=8)
            bench.list_tools(port, PROTOCOLS[part % 2], 10)
            sizes.append(megabytes(pid))
    print(
        f"MB grown over {LONG_RUN} calls: {sizes[-1] - sizes[0]:.1f}; by tenths: {[round(each, 1) for each in sizes]}"
    )


def main() -> None:
    reply, document = record()
    print(f"The replayed reply has {len(reply)} bytes.")
    with prepared(reply, document) as bench:
        compare_cpu(bench)
        compare_start(bench)
        measure_growth(bench)
