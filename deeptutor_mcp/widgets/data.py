"""What each widget is sent beside its tool's result: the texts as HTML, and what the model must not see."""

from typing import Any

from deeptutor_mcp.catalog.json_text import compact
from deeptutor_mcp.catalog.tool import FOR_THE_WIDGET
from deeptutor_mcp.text.rendering import rendered

# Claude passes a widget no result of over about 150,000 characters.
MAX_CHARS = 100_000

Row = dict[str, Any]


def with_cards(reply: Row, due: list[Row]) -> Row:
    """`due` are cards with their backs. The round ends where it would grow too large."""
    drawn, size = [], 0
    for card in due:
        html = _drawn(card, "front", "back", "example")
        if (size := size + len(compact(html))) > MAX_CHARS:
            break
        drawn.append(html)
    shown = [
        {name: card[name] for name in ("id", "front", "options", "subject") if name in card}
        for card in due[: len(drawn) or 1]
    ]
    return reply | {"cards": shown} | ({FOR_THE_WIDGET: {"cards": drawn}} if drawn else {})


def with_questions(reply: Row) -> Row:
    return _with(reply, questions=[_drawn(each, "question") for each in reply["questions"]])


def with_verdict(reply: Row) -> Row:
    """The widget sends one answer at a time."""
    if len(reply["results"]) != 1:
        return reply
    return _with(reply, result=_drawn(reply["results"][0], "correct_answer", "explanation", "feedback"))


def _with(reply: Row, **data: Any) -> Row:
    """Without it the widget shows the plain text."""
    return reply | ({FOR_THE_WIDGET: data} if len(compact(data)) <= MAX_CHARS else {})


def _drawn(row: Row, *names: str) -> Row:
    html: Row = {name: rendered(row[name]) for name in names if row.get(name)}
    if options := row.get("options"):
        html["options"] = {label: rendered(text) for label, text in options.items()}
    return html | ({"id": row["id"]} if "id" in row else {})
