"""What each widget is sent beside its tool's result: the texts as HTML, and what the model must not see."""

import base64
from typing import Any

from deeptutor_mcp.catalog.json_text import compact
from deeptutor_mcp.catalog.tool import FOR_THE_WIDGET
from deeptutor_mcp.text.media_marks import in_words, media_type_of
from deeptutor_mcp.text.rendering import rendered

# Claude passes a widget no result of over about 150,000 characters.
MAX_CHARS = 100_000
# Divisible by three, so that the parts can be joined as base64.
MEDIA_PART_BYTES = 90_000

Row = dict[str, Any]


def with_cards(reply: Row, *, with_backs: bool) -> Row:
    """Its `cards` are whole. The round ends where it would grow too large.

    `with_backs` is for a reply to the widget, whose host may pass on nothing but the plain result.
    """
    drawn, size = [], 0
    for card in reply["cards"]:
        html = _drawn(card, "front", "back", "example", "filled", "as_in", "not_meant")
        if (size := size + len(compact(html))) > MAX_CHARS:
            break
        drawn.append(html)
    names = ["id", "front", "options", "subject", "as_in", "not_meant"]
    names += ["back", "example", "results", "days"] if with_backs else []
    plain = [
        {name: in_words(card[name]) if isinstance(card[name], str) else card[name] for name in names if name in card}
        for card in reply["cards"][: len(drawn) or 1]
    ]
    return reply | {"cards": plain} | ({FOR_THE_WIDGET: {"cards": drawn}} if drawn else {})


def media_part(name: str, content: bytes, part: int) -> Row:
    data = base64.b64encode(content[part * MEDIA_PART_BYTES : (part + 1) * MEDIA_PART_BYTES]).decode()
    return {"type": media_type_of(name), "parts": -(-len(content) // MEDIA_PART_BYTES), FOR_THE_WIDGET: {"data": data}}


def with_questions(reply: Row) -> Row:
    return _with(reply, questions=[_drawn(each, "question") for each in reply["questions"]])


def with_verdict(reply: Row) -> Row:
    """The widget sends one answer at a time, and shows the score by point."""
    if "score" in reply:
        reply = with_point_names(reply, [each["point"] for each in reply["score"]["points"]])
    if len(reply["results"]) != 1:
        return reply
    return _with(reply, result=_drawn(reply["results"][0], "correct_answer", "explanation", "feedback", "point"))


def with_point_names(reply: Row, names: list[str]) -> Row:
    return _with(reply, names={name: rendered(name) for name in names})


def _with(reply: Row, **data: Any) -> Row:
    """The result with the widget's data. Without that, a widget shows the plain text."""
    data = reply.get(FOR_THE_WIDGET, {}) | data
    return reply | ({FOR_THE_WIDGET: data} if len(compact(data)) <= MAX_CHARS else {})


def _drawn(row: Row, *names: str) -> Row:
    has_dollar_maths = not row.get("is_from_anki")
    html: Row = {name: rendered(row[name], has_dollar_maths=has_dollar_maths) for name in names if row.get(name)}
    if options := row.get("options"):
        html["options"] = {label: rendered(text) for label, text in options.items()}
    return html | ({"id": row["id"]} if "id" in row else {})
