"""What each widget is sent beside its tool's result: the texts as HTML, and what the model must not see."""

import base64
import math
from collections.abc import Iterable
from typing import Any

from deeptutor_mcp.catalog.cleaning import compact
from deeptutor_mcp.catalog.tool import FOR_THE_WIDGET
from deeptutor_mcp.text.media_marks import in_words, media_type_of
from deeptutor_mcp.text.rendering import rendered
from deeptutor_mcp.widgets.cloze_back import cloze_back

# Claude passes a widget no result of over about 150,000 characters.
MAX_CHARS = 100_000
# This leaves room for the JSON around the cards.
MAX_CARDS_CHARS = MAX_CHARS - 1000
# A longer result would be split into pages.
MAX_PLAIN_CHARS = 18_000
MAX_PAGE_CHARS = 4_000_000
# Divisible by three, so that the parts can be joined as base64.
MEDIA_PART_BYTES = 90_000

Row = dict[str, Any]


def with_cards(reply: Row, *, with_backs: bool) -> Row:
    """Shape a reply whose `cards` have every field: plain text for the model, and HTML for the widget.

    Cards that would make either too large are left out. If even the first card's HTML is, it is sent as plain text.
    `with_backs` puts the answers in the plain text too, for calls by the widget: some hosts pass it nothing else.
    """
    names = ["id", "front", "options", "as_in", "not_meant"]
    if "subject" not in reply:
        names.append("subject")
    if with_backs:
        names += ["back", "example", "days", "is_answered"]
    plain = _as_many_as_fit((_in_words(card, names) for card in reply["cards"]), MAX_PLAIN_CHARS)
    html_cards = _as_many_as_fit(map(_card_as_html, reply["cards"][: len(plain)]), MAX_CARDS_CHARS)
    return _with_widget_data(reply | {"cards": plain[: len(html_cards)]}, cards=html_cards)


def for_the_page(reply: Row) -> Row:
    """Shape a reply whose `cards` have every field for the review page, which needs their texts only as HTML."""
    names = ["id", "subject", "days", "ask_tutor"]
    cards = (_in_words(card, names) | {"html": _card_as_html(card)} for card in reply["cards"])
    return reply | {"cards": _as_many_as_fit(cards, MAX_PAGE_CHARS)}


def media_part(name: str, content: bytes, part: int) -> Row:
    """One part of a picture or sound, small enough for a host to pass on, and the number of parts."""
    data = base64.b64encode(content[part * MEDIA_PART_BYTES : (part + 1) * MEDIA_PART_BYTES]).decode()
    parts = math.ceil(len(content) / MEDIA_PART_BYTES)
    return {"type": media_type_of(name), "parts": parts, FOR_THE_WIDGET: {"data": data}}


def with_questions(reply: Row) -> Row:
    return _with_widget_data(reply, questions=[_as_html(each, "question") for each in reply["questions"]])


def with_verdict(reply: Row) -> Row:
    """Add HTML to a reply that grades quiz answers: for the names of the knowledge points, and for the verdict.

    The verdict is added only if there is exactly one, because the widget sends one answer at a time.
    """
    if "score" in reply:
        reply = with_point_names(reply, [each["point"] for each in reply["score"]["points"]])
    if len(reply["results"]) != 1:
        return reply
    verdict = _as_html(reply["results"][0], "correct_answer", "explanation", "feedback", "point")
    return _with_widget_data(reply, result=verdict)


def with_point_names(reply: Row, names: list[str]) -> Row:
    return _with_widget_data(reply, names={name: rendered(name) for name in names})


def with_readiness(reply: Row) -> Row:
    """Add the names of the points for the progress widget, and move the summary's translations to its data."""
    reply = dict(reply)
    summaries = _take_summaries(reply)
    readiness = reply["readiness"] or {}
    names = [name for step in ("to_repair", "to_check", "to_learn") for name in readiness.get(step, ())]
    return _with_widget_data(with_point_names(reply, names), summaries=summaries)


def with_summaries(reply: Row) -> Row:
    """For the progress widget on all subjects, move the translations of each subject's summary to its data."""
    subjects = [dict(each) for each in reply["subjects"]]
    summaries = list(map(_take_summaries, subjects))
    return _with_widget_data(reply | {"subjects": subjects}, summaries=summaries)


def _as_many_as_fit(rows: Iterable[Row], most_chars: int) -> list[Row]:
    """The first rows that are within the size as JSON, and always at least one."""
    taken: list[Row] = []
    size = 0
    for row in rows:
        size += len(compact(row))
        if taken and size > most_chars:
            break
        taken.append(row)
    return taken


def _in_words(card: Row, names: list[str]) -> Row:
    """The named fields that the card has, with words in place of pictures and sounds."""
    return {name: in_words(card[name]) if isinstance(card[name], str) else card[name] for name in names if name in card}


def _card_as_html(card: Row) -> Row:
    html = _as_html(card, "front", "back", "example", "as_in", "not_meant")
    if "filled" in card:
        has_dollar_maths = not card["is_from_anki"]
        html["filled"] = cloze_back(card["front"], card["filled"], card["back"], has_dollar_maths=has_dollar_maths)
    return html


def _take_summaries(row: Row) -> dict[str, str]:
    """Remove the summary's translations from the row, and return them as HTML."""
    return {language: rendered(text) for language, text in row.pop("summary_by_language", {}).items()}


def _with_widget_data(reply: Row, **data: Any) -> Row:
    """Add data for the widget, unless it is too large. The widget then shows the plain text."""
    data = reply.get(FOR_THE_WIDGET, {}) | data
    if len(compact(data)) > MAX_CHARS:
        return reply
    return reply | {FOR_THE_WIDGET: data}


def _as_html(row: Row, *names: str) -> Row:
    """The named texts and the options of a card or question as HTML, with its id."""
    has_dollar_maths = not row.get("is_from_anki")
    html: Row = {name: rendered(row[name], has_dollar_maths=has_dollar_maths) for name in names if row.get(name)}
    if row.get("options"):
        html["options"] = {label: rendered(text) for label, text in row["options"].items()}
    if "id" in row:
        html["id"] = row["id"]
    return html
