"""The doctor command."""

import asyncio
import json
import sys
from dataclasses import asdict
from typing import Annotated

import typer

from deeptutor_mcp.auth.keys import MAX_KEY_CHARS
from deeptutor_mcp.cli.output import AsJson, printable
from deeptutor_mcp.doctor.findings import Finding, Status
from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.files import encoding_of, only_line

commands = typer.Typer()


@commands.command()
def doctor(
    as_json: AsJson = False,
    key_stdin: Annotated[
        bool, typer.Option("--key-stdin", help="Read a key from stdin, and list tools and make one read with it.")
    ] = False,
) -> None:
    """Check each layer, from the settings to the public URL, and say how to fix what fails. Changes nothing."""
    # Imported here to keep the checks out of the service's memory.
    from deeptutor_mcp.doctor.examination import examine

    key = _key_from_stdin() if key_stdin else None
    findings: list[Finding] = []

    async def gather() -> None:
        async for finding in examine(key):
            findings.append(finding)
            if not as_json:
                _print(finding)

    asyncio.run(gather())
    failures = sum(finding.status is Status.FAIL for finding in findings)
    if as_json:
        print(json.dumps({"ok": not failures, "checks": [asdict(finding) for finding in findings]}, indent=2))
    else:
        print(f"\n{failures} failed. Fix the first one first." if failures else "\nNothing failed.")
    raise typer.Exit(int(failures > 0))


def _print(finding: Finding) -> None:
    label = finding.status.upper() if finding.status is Status.FAIL else finding.status
    print(f"{label:<5} {finding.check:<12} {printable(finding.detail)}", flush=True)
    if finding.fix:
        print(f"{'':<5} {'':<12} Fix: {printable(finding.fix)}", flush=True)


def _key_from_stdin() -> str:
    if sys.stdin.isatty():
        return only_line(typer.prompt("Key", hide_input=True, err=True), "The key")
    data = sys.stdin.buffer.read(4 * MAX_KEY_CHARS)
    key = only_line(data.decode(encoding_of(data), errors="replace").replace("\r", "\n"), "The key on standard input")
    if len(key) > MAX_KEY_CHARS or not (key.isascii() and key.isprintable()):
        raise SetupError(f"Standard input must hold one key of up to {MAX_KEY_CHARS} ASCII characters.")
    return key
