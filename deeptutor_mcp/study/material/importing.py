"""Imports a deck in batches, through a queue of its own in the journal. Any batch can be repeated."""

import asyncio
import time
from dataclasses import asdict
from typing import Any, NamedTuple

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.tool import JsonObject, Tool
from deeptutor_mcp.decks.cards import DeckCard, FileDeck
from deeptutor_mcp.decks.reasons import Reason, UnusableFileError
from deeptutor_mcp.state.database import JournalError
from deeptutor_mcp.state.journal import QueueFullError, Write
from deeptutor_mcp.study.cards.deck import Deck
from deeptutor_mcp.study.material.exporting import as_deck_card
from deeptutor_mcp.study.sessions.current_subject import load_index, study_at
from deeptutor_mcp.study.sessions.goals import save_goal
from deeptutor_mcp.study.sessions.placing import Place
from deeptutor_mcp.study.store import bank
from deeptutor_mcp.study.store.formats import Goal, Signature
from deeptutor_mcp.study.store.receipts import Receipt, is_import_id
from deeptutor_mcp.study.store.subject import Study

# Other study writes wait for at most one of these.
BATCH = 50
NEW_CARDS_PER_DAY = 20
_KNOWN = "cards before an import"


class _Known(NamedTuple):
    id: int
    key: str
    # The import or session that stored it.
    by: str


async def queue_deck(call: Call, import_id: str, place: Place, deck: FileDeck) -> Receipt:
    about = {"import": import_id, "subject": place.subject, "subject_id": place.subject_id}
    now, writes = time.time(), []
    for number, start in enumerate(range(0, len(deck.cards), BATCH)):
        write = Write(call.scope, f"{import_id}-{number}", now, call.caller.name, IMPORT_CARDS.name)
        context = about | {"number": number, "cards": deck.cards[start : start + BATCH]}
        writes.append((write, {"caller": asdict(call.caller), "arguments": {}, "context": context}))
    try:
        if writes:
            await call.backend.courier.submit_in_bulk(writes)
    except QueueFullError:
        raise UnusableFileError(Reason.BUSY) from None
    except JournalError:
        raise UnusableFileError(Reason.NO_ROOM) from None
    return {
        "kind": "deck",
        "cards": len(deck.cards),
        "scheduled_in_anki": sum(card.due_at is not None for card in deck.cards),
        "suspended": sum(card.is_suspended for card in deck.cards),
        "images_left_out": deck.images,
        "sounds_left_out": deck.sounds,
        "skipped": [(number, text, reason.name) for number, text, reason in deck.skipped],
    } | ({"guessed_text": deck.guessed_text} if deck.guessed_text else {})


async def import_cards(call: Call) -> JsonObject:
    """One batch. It does not make its subject the latest, which would move a chat that names none."""
    assert call.write
    sent = call.write.context
    import_id = sent["import"]
    study = await study_at(call, await load_index(call), Place(sent["subject"], sent["subject_id"]))
    known, signature = await _known_cards(call, study, import_id), Signature(study.client, study.today, import_id)
    cards = [DeckCard._make(each)._replace(tags=tuple(each[3])) for each in sent["cards"]]
    # An earlier attempt at this batch may have stored some.
    others = {card.identity: there for card in cards if (there := known.get(card.identity)) and there.by != import_id}
    ours = [card for card in cards if card.identity not in others]
    if ours:
        deck = await Deck.prepared(study)
        await _ration(study)
        for card in (card for card in ours if card.identity not in known):
            stored = await bank.import_card(study, card, signature)
            known[card.identity] = _Known(stored.id, stored.key, import_id)
        await deck.file("cards", [known[card.identity].id for card in ours])
    shared = [each.key for each in others.values() if is_import_id(each.by)]
    await asyncio.to_thread(
        call.backend.transfers.note_batch, import_id, sent["number"], len(ours), len(others), shared
    )
    return {}


async def _known_cards(call: Call, study: Study, import_id: str) -> dict[str, _Known]:
    """The subject's cards and mistakes by identity. It is read once, unless another import is undone meanwhile."""
    version = import_id, study.subject.id, await asyncio.to_thread(call.backend.transfers.receipt_ids, call.scope)
    remembered: tuple[Any, dict[str, _Known]] | None = study.subject.remembered.get(_KNOWN)
    if remembered is None or remembered[0] != version:
        known = {
            as_deck_card(entry).identity: _Known(
                entry.id, entry.key, (entry.signature and entry.signature.session) or ""
            )
            async for entry in bank.everything(study)
        }
        remembered = study.subject.remembered[_KNOWN] = version, known
    return remembered[1]


async def _ration(study: Study) -> None:
    if all(goal.terms.new_cards_per_day is None for goal in study.records(Goal)) and not study.subject.barred:
        await save_goal(study, study.goal.model_copy(update={"new_cards_per_day": NEW_CARDS_PER_DAY}))


IMPORT_CARDS = Tool(import_cards, "study", "Import cards", is_verbatim=True)
