"""The doctor command, and the order of its checks."""

import asyncio
import json
from collections.abc import Callable
from dataclasses import asdict
from typing import Annotated

import typer

from deeptutor_mcp.auth.credential import MAX_KEY_CHARS
from deeptutor_mcp.cli.installation import served_settings
from deeptutor_mcp.cli.terminal import AsJson, printable, read_key
from deeptutor_mcp.doctor import deeptutor, ledgers, machine, public, service, workers
from deeptutor_mcp.doctor.findings import CORRECT_THAT, Finding, FindingStatus, any_failed
from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.program import MANAGE
from deeptutor_mcp.settings import Settings

commands = typer.Typer()


@commands.command()
def doctor(
    as_json: AsJson = False,
    key_stdin: Annotated[
        bool, typer.Option("--key-stdin", help="Read a key from stdin, and list tools and make one read with it.")
    ] = False,
) -> None:
    """Check each layer, from the settings to the public address, and say how to fix what fails. Changes nothing."""
    key = read_key(MAX_KEY_CHARS) if key_stdin else None
    findings: list[Finding] = []

    def report(*found: Finding) -> None:
        findings.extend(found)
        if not as_json:
            for finding in found:
                _print(finding)

    try:
        settings = served_settings()
        machine.require_service_can_start(settings)
    except SetupError as error:
        report(machine.SETTINGS.fail(str(error), CORRECT_THAT))
    else:
        asyncio.run(_examine(settings, key, report))
    failures = sum(finding.status is FindingStatus.FAIL for finding in findings)
    if as_json:
        print(json.dumps({"ok": not failures, "checks": [asdict(finding) for finding in findings]}, indent=2))
    else:
        print(f"\n{failures} failed. Fix the first one first." if failures else "\nNothing failed.")
    if failures:
        raise typer.Exit(1)


async def _examine(settings: Settings, key: str | None, report: Callable[..., None]) -> None:
    report(*machine.check_settings(settings), *machine.check_keys(settings), *machine.check_permissions(settings))
    report(*ledgers.check_writes(settings), *machine.check_machine(settings), machine.check_backup(settings))
    in_deeptutor = await deeptutor.check_deeptutor(settings)
    report(*in_deeptutor)
    can_embed = deeptutor.NO_EMBEDDING not in in_deeptutor
    has_model = deeptutor.NO_CHAT not in in_deeptutor
    report(*await workers.check_workers(settings, can_embed=can_embed, has_model=has_model))
    report(*workers.check_local_model(settings), *ledgers.check_documents(settings))
    local = await service.check_local(settings)
    report(*local)

    # The addresses that have just answered as this service. The key is sent to no other.
    reached = []
    if not settings.public_origins:
        fix = f"For ChatGPT, Poke or Claude, run `{MANAGE} setup`."
        report(public.PUBLIC.note("No public address is set, so only clients on this machine can connect.", fix))
        if not any_failed(local):
            reached.append(settings.local_url)
    for origin in settings.public_origins:
        findings = await public.check_public(settings, origin)
        report(*findings)
        if any(finding.check == public.PUBLIC.name and finding.status is FindingStatus.OK for finding in findings):
            reached.append(origin)
    if key and reached:
        report(await service.check_key(settings, reached[0], key))
    elif key:
        report(service.KEY.skip("the service was not reached"))


def _print(finding: Finding) -> None:
    label = finding.status.upper() if finding.status is FindingStatus.FAIL else finding.status
    print(f"{label:<5} {finding.check:<12} {printable(finding.detail)}", flush=True)
    if finding.fix:
        print(f"{'':<5} {'':<12} Fix: {printable(finding.fix)}", flush=True)
