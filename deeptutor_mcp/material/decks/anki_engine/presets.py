"""FSRS's settings in a collection. Anki keeps them in presets, and each deck uses one preset."""

import zlib
from collections import Counter

from anki.collection import Collection
from anki.decks import DeckConfigId, DeckId, UpdateDeckConfigs

from deeptutor_mcp.material.decks.anki_engine.scratch import DEFAULT_DECK_ID, database_of
from deeptutor_mcp.material.decks.cards import Preset

_DEFAULT_PRESET_ID = 1
# The ids of our presets are counted from here. Anki's own are times in milliseconds, and so are far larger.
_FIRST_OWN_ID = 1_000_000_000
# Where a preset has the parameters of FSRS 6, 5 and 4.5. Anki uses the first that is filled.
_PARAMETER_KEYS = ("fsrsParams6", "fsrsParams5", "fsrsWeights")

_COUNT_STUDIED = "SELECT count(*), count(iif(json_valid(data), data ->> 's', NULL)) FROM cards WHERE type != 0"
# A card that FSRS has scheduled notes the retention that it was scheduled for, as `dr`.
_COUNT_BY_DECK = """
SELECT iif(odid, odid, did), iif(json_valid(data), data ->> 'dr', NULL) + 0.0, count(*) FROM cards GROUP BY 1, 2
"""


def preset_in(collection: Collection) -> Preset | None:
    """Find the settings that most of the cards have. Returns None if they were studied without FSRS, or have none."""
    database = database_of(collection)
    ((studied, studied_with_fsrs),) = database.all(_COUNT_STUDIED)
    if studied and not studied_with_fsrs:
        return None
    cards_by_preset = Counter[Preset]()
    for deck_id, retention, card_count in database.all(_COUNT_BY_DECK):
        preset = _preset_of_deck(collection, deck_id)
        if preset:
            cards_by_preset[preset] += card_count
        elif retention:
            cards_by_preset[Preset(round(retention, 2), parameters=None)] += card_count
    if not cards_by_preset:
        return None
    ((commonest, card_count),) = cards_by_preset.most_common(1)
    return Preset(commonest.retention, commonest.parameters, cards_with_another=cards_by_preset.total() - card_count)


def _preset_of_deck(collection: Collection, deck_id: DeckId) -> Preset | None:
    """The deck's settings, or None if the package was exported without presets."""
    deck = collection.decks.get(deck_id, default=False) or {}
    preset = collection.decks.get_config(DeckConfigId(int(deck.get("conf", _DEFAULT_PRESET_ID))))
    # A package with no presets has only the default one, which was never saved.
    if not (preset and preset["mod"]):
        return None
    # A deck may have a retention of its own, in percent.
    own_retention = (deck.get("desiredRetention") or 0) / 100
    retention = own_retention or preset["desiredRetention"] or 0
    parameters = next((preset[key] for key in _PARAMETER_KEYS if preset.get(key)), ())
    return Preset(round(retention, 2), tuple(parameters))


def give_preset_to_every_deck(collection: Collection, preset: Preset, name: str) -> None:
    """Add a preset with this name, and make every deck use it.

    Anki's import ignores a preset whose id it has already. So the id is a hash, which changes with the settings.
    """
    decks = collection.decks
    added = decks.add_config(name)
    added["desiredRetention"] = preset.retention
    added[_PARAMETER_KEYS[0]] = list(preset.parameters or ())
    decks.update_config(added)
    own_id = _FIRST_OWN_ID + zlib.crc32(ascii([name, preset.retention, preset.parameters]).encode())
    database_of(collection).execute("UPDATE deck_config SET id = ? WHERE id = ?", own_id, added["id"])
    for deck in decks.all():
        decks.save(deck | {"conf": own_id})


def work_out_memory_states(collection: Collection) -> None:
    """Have Anki work out every card's memory state from its log, which is far faster than asking for each card.

    That replaces the presets by the default one, since Anki would fail on parameters that it cannot use.
    """
    # Anki works the states out when FSRS is turned on.
    collection.set_config("fsrs", False)
    presets = collection.decks.get_deck_configs_for_update(DeckId(DEFAULT_DECK_ID))
    presets.defaults.id = _DEFAULT_PRESET_ID
    other_ids = [each.config.id for each in presets.all_config if each.config.id != _DEFAULT_PRESET_ID]
    collection.decks.update_deck_configs(
        UpdateDeckConfigs(
            target_deck_id=DEFAULT_DECK_ID, configs=[presets.defaults], removed_config_ids=other_ids, fsrs=True
        )
    )
