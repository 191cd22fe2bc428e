"""The doctor command."""

import asyncio
import json
from dataclasses import asdict
from typing import Annotated

import typer

from deeptutor_mcp.auth.keys import MAX_KEY_CHARS
from deeptutor_mcp.cli.installation import served_settings
from deeptutor_mcp.cli.terminal import AsJson, printable, read_key
from deeptutor_mcp.doctor.examination import examine
from deeptutor_mcp.doctor.findings import Finding, Status

commands = typer.Typer()


@commands.command()
def doctor(
    as_json: AsJson = False,
    key_stdin: Annotated[
        bool, typer.Option("--key-stdin", help="Read a key from stdin, and list tools and make one read with it.")
    ] = False,
) -> None:
    """Check each layer, from the settings to the public URL, and say how to fix what fails. Changes nothing."""
    key = read_key(MAX_KEY_CHARS) if key_stdin else None
    findings: list[Finding] = []

    async def gather() -> None:
        async for finding in examine(served_settings, key):
            findings.append(finding)
            if not as_json:
                _print(finding)

    asyncio.run(gather())
    failures = sum(finding.status is Status.FAIL for finding in findings)
    if as_json:
        print(json.dumps({"ok": not failures, "checks": [asdict(finding) for finding in findings]}, indent=2))
    else:
        print(f"\n{failures} failed. Fix the first one first." if failures else "\nNothing failed.")
    if failures:
        raise typer.Exit(1)


def _print(finding: Finding) -> None:
    label = finding.status.upper() if finding.status is Status.FAIL else finding.status
    print(f"{label:<5} {finding.check:<12} {printable(finding.detail)}", flush=True)
    if finding.fix:
        print(f"{'':<5} {'':<12} Fix: {printable(finding.fix)}", flush=True)
