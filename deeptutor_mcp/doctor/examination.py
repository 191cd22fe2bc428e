"""The order of the checks."""

from collections.abc import AsyncIterator, Callable

from deeptutor_mcp.doctor import deeptutor, ledgers, machine, public, service, workers
from deeptutor_mcp.doctor.findings import CORRECT_THAT, Finding, Status, any_failed
from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.program import MANAGE
from deeptutor_mcp.settings import Settings


async def examine(load_settings: Callable[[], Settings], key: str | None) -> AsyncIterator[Finding]:
    try:
        settings = load_settings()
        machine.require_service_can_start(settings)
    except SetupError as error:
        yield machine.SETTINGS.fail(str(error), CORRECT_THAT)
        return
    for finding in (
        *machine.check_settings(settings),
        *machine.check_keys(settings),
        *machine.check_permissions(settings),
        *ledgers.check_writes(settings),
        *machine.check_machine(settings),
        machine.check_backup(settings),
    ):
        yield finding
    in_deeptutor = []
    async for finding in deeptutor.check_deeptutor(settings):
        in_deeptutor.append(finding)
        yield finding
    yield await workers.check_retrieval(settings, can_embed=deeptutor.NO_EMBEDDING not in in_deeptutor)
    for finding in (*workers.check_local_model(settings), *ledgers.check_documents(settings)):
        yield finding
    yield await workers.check_grading(settings, has_model=deeptutor.NO_CHAT not in in_deeptutor)
    async for finding in _check_addresses(settings, key):
        yield finding


async def _check_addresses(settings: Settings, key: str | None) -> AsyncIterator[Finding]:
    """Check the service on this machine and at each public address, and then try the key."""
    local = await service.check_local(settings)
    for finding in local:
        yield finding
    # A key goes nowhere but to an address that has just answered as this service.
    reached = []
    if not settings.public_origins:
        yield public.PUBLIC.note(
            "No public URL is set, so only clients on this machine can connect.",
            f"For ChatGPT, Poke or Claude, run `{MANAGE} setup`.",
        )
        if not any_failed(local):
            reached.append(settings.local_url)
    for origin in settings.public_origins:
        findings = await public.check_public(settings, origin)
        if any(each.check == public.PUBLIC.name and each.status is Status.OK for each in findings):
            reached.append(origin)
        for finding in findings:
            yield finding
    if key and reached:
        yield await service.check_key(settings, reached[0], key)
    elif key:
        yield service.KEY.skip("the service was not reached")
