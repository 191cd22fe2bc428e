"""Gives a subject the retention and FSRS parameters of an Anki deck, and gives them back for an export."""

import math

from fsrs.scheduler import DEFAULT_PARAMETERS, LOWER_BOUNDS_PARAMETERS, UPPER_BOUNDS_PARAMETERS

from deeptutor_mcp.material.decks.cards import Deck, Preset
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.anki import save_deck_settings
from deeptutor_mcp.study.ledger.items import count_cards_in
from deeptutor_mcp.study.ledger.receipts import PresetOutcome
from deeptutor_mcp.study.model import SchedulerSettings

# What Anki allows.
LOWEST_RETENTION = 0.7
HIGHEST_RETENTION = 0.99
# Anki shows parameters to this many places. It stores fewer digits than we do, so more would not survive a round trip.
_DECIMAL_PLACES = 4


def take_preset(context: StudyContext, deck: Deck) -> PresetOutcome | None:
    """Give the subject the deck's settings, if the deck has at least half of the subject's cards.

    Call this after storing the cards. Returns None if the deck brings only the defaults to a subject that has them.
    """
    preset = deck.preset
    if preset is None or not context.subject.is_stored:
        return None
    before = context.subject.deck_settings or SchedulerSettings()
    is_retention_valid = LOWEST_RETENTION <= preset.retention <= HIGHEST_RETENTION
    retention = preset.retention if is_retention_valid else before.retention
    # A file that says nothing of parameters leaves the subject's. Unusable ones become None, which is FSRS's defaults.
    parameters = before.parameters if preset.parameters is None else _as_fsrs_6(preset.parameters)
    settings = SchedulerSettings(retention, parameters)
    has_unusable_parameters = bool(preset.parameters) and not parameters
    has_invalid_values = has_unusable_parameters or not is_retention_valid
    keeps_the_defaults = settings == before == SchedulerSettings()
    if keeps_the_defaults and not has_invalid_values and not preset.cards_with_another:
        return None
    is_most_of_the_subject = 2 * len(deck.cards) >= count_cards_in(context.ledger, context.subject.id)
    if is_most_of_the_subject and settings != before:
        save_deck_settings(context.ledger, context.subject, str(context.session), settings)
    return PresetOutcome(
        retention=settings.retention,
        has_parameters=bool(preset.parameters and parameters),
        is_used=is_most_of_the_subject or settings == before,
        chosen_retention=context.goal.retention,
        has_invalid_values=has_invalid_values,
        cards_with_another=preset.cards_with_another,
    )


def preset_for_export(context: StudyContext) -> Preset | None:
    """The settings by which the subject's cards are scheduled, or None if those are the defaults."""
    settings = context.scheduler_settings
    return Preset(settings.retention, settings.parameters or DEFAULT_PARAMETERS) if settings else None


def _as_fsrs_6(parameters: tuple[float | None, ...]) -> tuple[float, ...] | None:
    """Make 21 parameters within FSRS's bounds, with which it schedules as Anki does. None if they cannot be used."""
    values = [value for value in parameters if value is not None]
    if len(values) != len(parameters) or len(values) not in (17, 19, 21):
        return None
    if len(values) == 17:
        # FSRS 4.5 had a straight line for a card's first difficulty, and took no account of same-day reviews.
        values[4] += 2 * values[5]
        values[5] = math.log(3 * max(0, values[5]) + 1) / 3
        values[6] += 0.5
        values += [0, 0]
    if len(values) == 19:
        # The two values that were fixed in FSRS 5. The last is the shape of the forgetting curve.
        values += [0, 0.5]
    bounded = zip(values, LOWER_BOUNDS_PARAMETERS, UPPER_BOUNDS_PARAMETERS, strict=True)
    return tuple(round(min(max(value, lowest), highest), _DECIMAL_PLACES) for value, lowest, highest in bounded)
