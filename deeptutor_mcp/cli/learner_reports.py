"""The commands `learner list` and `learner show`. They only read, and leave the learners' keys and links alone."""

import json
import math
from collections.abc import Iterable
from functools import partial
from typing import Annotated, Any, NamedTuple

import typer

from deeptutor_mcp.catalog.runner import Runner
from deeptutor_mcp.cli.acting_as import NO_LEARNERS, account_of, caller_for, learner_accounts
from deeptutor_mcp.cli.clients import clients_of
from deeptutor_mcp.cli.installation import served_settings
from deeptutor_mcp.cli.study import LONGEST_SECONDS, with_runner
from deeptutor_mcp.cli.terminal import AsJson, print_table, printable, remark
from deeptutor_mcp.embedded.home import with_running_deeptutor
from deeptutor_mcp.errors import ToolError
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.study.service.reports import standings
from deeptutor_mcp.text.plurals import counted
from deeptutor_mcp.text.spacing import one_line
from deeptutor_mcp.upstream.accounts import Account

Row = dict[str, Any]

commands = typer.Typer()

MAX_QUOTED_CHARS = 80


class _Rank(NamedTuple):
    """The sort key of one learner's subject. The lowest comes first."""

    is_removed: bool
    has_no_subject: bool = False
    lead_over_target: float = math.inf
    negated_due: int = 0


@commands.command("list")
def list_(as_json: AsJson = False) -> None:
    """Show each learner's subjects and how ready they are. Those furthest from their target come first."""
    settings = with_running_deeptutor(served_settings())

    async def gather(runner: Runner) -> list[Row]:
        learners = []
        for name, account in learner_accounts(settings).items():
            try:
                learners.append(await _report_on(runner, settings, name, account, with_weak_spots=False))
            except ToolError as error:
                learners.append(_empty_report(settings, name) | {"problem": error.message})
        return learners

    learners = with_runner(settings, gather)
    # A learner with no subject gets a row too.
    rows = [(learner, standing) for learner in learners for standing in learner["subjects"] or [None]]
    rows.sort(key=lambda row: _rank(*row))
    if as_json:
        in_order = {learner["learner"]: learner for learner, _ in rows}
        print(json.dumps(list(in_order.values()), indent=2, ensure_ascii=False))
    elif not learners:
        remark(NO_LEARNERS)
    else:
        headings = ("LEARNER", "SUBJECT", "LAST STUDIED", "DUE", "NEW", "DAYS LEFT", "READINESS")
        print_table(headings, [_table_row(*row) for row in rows])
        _mention_problems(learners)


@commands.command()
def show(name: Annotated[str, typer.Argument(help="The learner.")], as_json: AsJson = False) -> None:
    """Show one learner's progress, weakest topics, open misconceptions and most missed cards."""
    settings = with_running_deeptutor(served_settings())
    account = account_of(settings, name)
    learner = with_runner(settings, lambda runner: _report_on(runner, settings, name, account, with_weak_spots=True))
    if as_json:
        print(json.dumps(learner, indent=2, ensure_ascii=False))
        return
    standings_in_order = sorted(learner["subjects"], key=partial(_rank, learner))
    sections = ["\n".join(map(printable, _lines_on(standing))) for standing in standings_in_order]
    print("\n\n".join(sections) or f"{name} has no subject yet.")
    _mention_problems([learner])


async def _report_on(runner: Runner, settings: Settings, name: str, account: Account, *, with_weak_spots: bool) -> Row:
    read = partial(standings, with_weak_spots=with_weak_spots)
    report = await runner.run_for(caller_for(settings, name, account), "get_progress", read, LONGEST_SECONDS)
    return _empty_report(settings, name) | report


def _empty_report(settings: Settings, name: str) -> Row:
    return {"learner": name, "is_removed": not clients_of(settings, name), "subjects": []}


def _rank(learner: Row, standing: Row | None) -> _Rank:
    """Sort by the distance from the target. Subjects without one follow, by what is due. Removed learners come last."""
    if standing is None:
        return _Rank(learner["is_removed"], has_no_subject=True)
    is_past_deadline = standing["days_left"] is not None and standing["days_left"] < 0
    has_target = standing["short_of_target"] is not None and not is_past_deadline
    lead = -standing["short_of_target"] if has_target else math.inf
    return _Rank(learner["is_removed"], lead_over_target=lead, negated_due=-standing["due"])


def _table_row(learner: Row, standing: Row | None) -> list[str]:
    name = f"{learner['learner']} (removed)" if learner["is_removed"] else learner["learner"]
    if standing is None:
        return [name, "unknown" if "problem" in learner else "none yet"]
    return [
        name,
        _subject_of(standing),
        standing["last_study_day"] or "never",
        *("-" if standing[each] is None else str(standing[each]) for each in ("due", "new_cards", "days_left")),
        standing["summary"] or "-",
    ]


def _subject_of(standing: Row) -> str:
    return f"{standing['subject']} (archived)" if standing["is_archived"] else str(standing["subject"])


def _lines_on(standing: Row) -> list[str]:
    cards = ", ".join(f"{count} {status}" for status, count in standing["cards"].items() if count) or "none"
    lines = [_subject_of(standing)]
    if standing["summary"]:
        lines.append(f"  {standing['summary']}")
    lines.append(f"  Last studied: {standing['last_study_day'] or 'never'}. Due: {standing['due']}. Cards: {cards}.")
    lines += _listed("Weakest topics", map(_topic_in_words, standing["weakest_topics"]))
    lines += _listed("Open misconceptions", map(_misconception_in_words, standing["open_misconceptions"]))
    lines += _listed("Most missed cards", map(_card_in_words, standing["most_missed_cards"]))
    return lines


def _listed(heading: str, entries: Iterable[str]) -> list[str]:
    lines = [f"    {entry}" for entry in entries]
    return [f"  {heading}:", *lines] if lines else [f"  {heading}: none."]


def _topic_in_words(topic: Row) -> str:
    facts = []
    if topic["attempts"]:
        facts.append(f"{topic['right']} of {topic['attempts']} right")
    if topic["open_mistakes"]:
        facts.append(counted(topic["open_mistakes"], "open mistake"))
    return f"{_short(topic['name'])}: {', '.join(facts) or 'begun in DeepTutor'}"


def _misconception_in_words(misconception: Row) -> str:
    question = _short(misconception["question"])
    given = _short(misconception["learner_answer"])
    example = f'"{question}" They said "{given}", and the answer is "{_short(misconception["correct_answer"])}".'
    if misconception["label"] is None:
        return example
    return f"{_short(misconception['label'])} ({counted(misconception['times'], 'time')}): {example}"


def _card_in_words(card: Row) -> str:
    return f"{_short(card['front'])}: missed in {card['misses']} of {counted(card['reviews'], 'review')}"


def _short(text: str) -> str:
    line = one_line(text)
    return line if len(line) <= MAX_QUOTED_CHARS else f"{line[: MAX_QUOTED_CHARS - 1]}…"


def _mention_problems(learners: list[Row]) -> None:
    for learner in learners:
        if "problem" in learner:
            remark(f"{learner['learner']}: {printable(learner['problem'])}")
