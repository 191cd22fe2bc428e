"""Finds DeepTutor's own questions by their numbers."""

from collections.abc import Iterable

from deeptutor_mcp.study.cards.lookup import live_cards_like, split_name
from deeptutor_mcp.study.ids import is_number
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.items import items_known_as
from deeptutor_mcp.study.service.call import StudyService


async def look_for_questions(service: StudyService, card_names: Iterable[str]) -> None:
    """Look at DeepTutor if a number names nothing here, since it may be a question that DeepTutor has just made."""
    numbers = [
        text.strip() for read_as, text in map(split_name, card_names) if read_as != "front" and is_number(text.strip())
    ]

    def has_unknown_number(ledger: Transaction) -> bool:
        context = service.context(ledger, service.choose(ledger).subject)
        return any(not (items_known_as(ledger, number) or live_cards_like(context, number)) for number in numbers)

    if not numbers:
        return
    if await service.read(has_unknown_number):
        await service.look_at_deeptutor()
