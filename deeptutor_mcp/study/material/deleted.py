"""Recognises the cards that the learner has deleted, so that a file or an assignment does not bring them back.

A deleted item is in the bin at first. When it is erased from there, a few hashes of it are kept, and none of its text.
"""

from deeptutor_mcp.material.decks.cards import DeckCard, identity_without_styles
from deeptutor_mcp.study.ids import digest
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.items import ERASED_KEYS, ErasedKey, erase_expired_items, first_id_of, items_in_the_bin
from deeptutor_mcp.study.material.exporting import as_deck_card, places_in_anki
from deeptutor_mcp.study.model import Card, Item
from deeptutor_mcp.text.likeness import identity_of


class DeletedCards:
    """The cards and mistakes that were deleted from a subject, or after they were moved out of it."""

    def __init__(self, ledger: Transaction, subject_id: str) -> None:
        erased = ERASED_KEYS.each(ledger, "subject_id = :subject", subject=subject_id)
        # The value is None for an item that is no longer in the bin.
        self._item_by_key: dict[str, Item | None] = dict.fromkeys(each.key for each in erased)
        for item in items_in_the_bin(ledger, subject_id):
            self._item_by_key |= dict.fromkeys(_keys_of_item(ledger, item), item)

    def has_id(self, item_id: str) -> bool:
        return item_id in self._item_by_key

    def has(self, card: DeckCard) -> bool:
        """Whether a deleted item had this card's place in Anki, or its sides."""
        return bool(self._item_by_key) and any(key in self._item_by_key for key in _keys_of_card(card))

    def in_the_bin(self, card: DeckCard) -> Item | None:
        """The deleted item that is this card, if it can still be restored."""
        items = filter(None, map(self._item_by_key.get, _keys_of_card(card)))
        return next((item for item in items if item.deleted_at is not None), None)


def empty_the_bin(ledger: Transaction, now: float) -> None:
    """Erase the items that have been in the bin for too long, and keep the hashes by which they are recognised."""
    for item in erase_expired_items(ledger, now):
        subject_ids = {item.subject_id, item.first_subject_id if isinstance(item, Card) else ""} - {""}
        keys = _keys_of_item(ledger, item)
        ERASED_KEYS.save_all(ledger, [ErasedKey(each, key, item.session) for each in subject_ids for key in keys])


def _keys_of_item(ledger: Transaction, item: Item) -> list[str]:
    if isinstance(item, Card) and item.is_withdrawn:
        # The learner has not deleted this card, so it may come again.
        return []
    words = as_deck_card(item)
    places = places_in_anki(item, first_id_of(ledger, item.id))
    keys = [item.id, *(digest(guid, ordinal) for guid, ordinal in places), identity_of(words.front, words.back)]
    if isinstance(item, Card) and item.original_id:
        keys.append(item.original_id)
    return keys


def _keys_of_card(card: DeckCard) -> list[str]:
    keys = [digest(card.note_id, card.ordinal), identity_of(card.front, card.back), identity_without_styles(card)]
    return list(filter(None, keys))
