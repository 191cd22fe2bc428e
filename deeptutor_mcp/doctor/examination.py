"""The order of the checks."""

from collections.abc import AsyncIterator, Callable

from deeptutor_mcp.doctor import (
    contents,
    deeptutor,
    documents,
    files,
    grading,
    public,
    retrieval,
    service,
    upkeep,
    writes,
)
from deeptutor_mcp.doctor.findings import CORRECT_THAT, Finding, Status, any_failed
from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.program import MANAGE
from deeptutor_mcp.settings import Settings


async def examine(load_settings: Callable[[], Settings], key: str | None) -> AsyncIterator[Finding]:
    try:
        settings = files.checked_settings(load_settings())
    except SetupError as error:
        yield files.SETTINGS.fail(str(error), CORRECT_THAT)
        return
    for finding in (
        *files.check_settings(settings),
        *files.check_permissions(settings),
        *writes.check_writes(settings),
        *upkeep.check_machine(settings),
        upkeep.check_backup(settings),
    ):
        yield finding
    can_embed = has_model = True
    async for finding in deeptutor.check_deeptutor(settings):
        can_embed = can_embed and finding != contents.NO_EMBEDDING
        has_model = has_model and finding != contents.NO_CHAT
        yield finding
    yield await retrieval.check_retrieval(settings, can_embed=can_embed)
    for finding in (*documents.check_local_model(settings), *documents.check_documents(settings)):
        yield finding
    yield await grading.check_grading(settings, has_model=has_model)
    local = await service.check_local(settings)
    for finding in local:
        yield finding
    if not settings.public_origins:
        yield public.PUBLIC.note(
            "No public URL is set, so only clients on this machine can connect.",
            f"For ChatGPT, Poke or Claude, run `{MANAGE} setup`.",
        )
    reached = [] if settings.public_origins or any_failed(local) else [settings.local_url]
    for origin in settings.public_origins:
        findings = await public.check_public(settings, origin)
        if any((each.check, each.status) == (public.PUBLIC.name, Status.OK) for each in findings):
            reached.append(origin)
        for finding in findings:
            yield finding
    if key:
        # A key goes nowhere but to what has just answered as this service.
        if reached:
            yield await service.check_key(settings, reached[0], key)
        else:
            yield service.KEY.skip("the service was not reached")
