"""Where a 1 KB call's time goes, by package, under cProfile."""

import os
import pstats
import re
import signal
import sys
from collections import Counter

from benchmarks.bridge import Bench, prepared, record
from tests.support.load import PROTOCOLS
from tests.support.service import free_port, is_listening, started, wait_for

CALLS = 3000

# The profile begins on a signal, so that it leaves out the start.
PROFILED = """
import cProfile, signal, sys
from deeptutor_mcp.cli.main import main
report, profile = sys.argv.pop(1), cProfile.Profile(builtins=False)
signal.signal(signal.SIGUSR1, lambda *_: profile.enable())
try:
    main()
finally:
    profile.dump_stats(report)
"""
GROUPS = {
    "The MCP SDK, with anyio and pydantic": "/(mcp|mcp_types|anyio|pydantic|opentelemetry)/",
    "HTTP in and out: uvicorn, Starlette, httpx, h11": "/(uvicorn|starlette|httpx|httpcore|h11)/",
    "asyncio and its socket calls": "/asyncio/",
    "Our code": "/deeptutor_mcp/",
    "Other standard library": "",
}


def seconds_by_group(bench: Bench, protocol: str) -> Counter[str]:
    port, report = free_port(), bench.state.parent / "profile"
    command = [sys.executable, "-c", PROFILED, report, "serve", "--port", str(port)]
    with started(command, bench.state, **bench.variables) as process:
        wait_for(lambda: is_listening(port))
        bench.call(port, protocol, 100)
        os.kill(process.popen.pid, signal.SIGUSR1)
        bench.call(port, protocol, CALLS)
    seconds: Counter[str] = Counter()
    for (file, _, _), (_, _, own, _, _) in pstats.Stats(str(report)).stats.items():
        # That is where the loop waits.
        if not file.endswith("selectors.py"):
            seconds[next(name for name, pattern in GROUPS.items() if re.search(pattern, file))] += own
    return seconds


def main() -> None:
    with prepared(*record()) as bench:
        profiles = [seconds_by_group(bench, protocol) for protocol in PROTOCOLS]
    print(f"| Share of a call | {' | '.join(PROTOCOLS)} |")
    for name in GROUPS:
        print(f"| {name} | {' | '.join(f'{each[name] / each.total():.0%}' for each in profiles)} |")
