"""The commands `learner list` and `learner show`. They only read, and leave the learners' keys and links alone."""

import json
import math
import shutil
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import typer

from deeptutor_mcp.catalog.runner import Runner
from deeptutor_mcp.cli.acting_as import (
    LONGEST_SECONDS,
    NO_LEARNERS,
    LearnerAccount,
    all_learners,
    learner_named,
    removed_notice,
    with_runner,
)
from deeptutor_mcp.cli.installation import connected_settings
from deeptutor_mcp.cli.terminal import AsJson, printable, remark, table_lines
from deeptutor_mcp.errors import ToolError
from deeptutor_mcp.study import views
from deeptutor_mcp.study.reports.for_the_owner import MissedCard, OpenMisconception, SubjectReport, WeakTopic
from deeptutor_mcp.study.service.reports import reports_for_the_owner
from deeptutor_mcp.text.plurals import counted
from deeptutor_mcp.text.spacing import one_line

commands = typer.Typer()

MAX_QUOTED_CHARS = 80


@dataclass(frozen=True)
class _LearnerReport:
    learner: str
    is_removed: bool
    subjects: list[SubjectReport]
    # Why the report is incomplete.
    problem: str | None = None


@commands.command("list")
def list_(as_json: AsJson = False) -> None:
    """Show each learner's subjects and how ready they are. Those furthest from their target come first."""
    settings = connected_settings()

    async def gather(runner: Runner) -> list[_LearnerReport]:
        learners = []
        for each in all_learners(settings):
            try:
                learners.append(await _report_on(runner, each, in_detail=False))
            except ToolError as error:
                learners.append(_LearnerReport(each.name, each.is_removed, [], error.message))
        return learners

    learners = with_runner(settings, gather)
    # A learner with no subject gets a row too.
    rows: list[tuple[_LearnerReport, SubjectReport | None]] = []
    for learner in learners:
        rows += [(learner, report) for report in learner.subjects] or [(learner, None)]
    rows.sort(key=lambda row: (row[0].is_removed, _rank(row[1])))
    if as_json:
        in_order = {learner.learner: views.as_json(learner) for learner, _ in rows}
        print(json.dumps(list(in_order.values()), indent=2, ensure_ascii=False))
    elif not learners:
        remark(NO_LEARNERS)
    else:
        _print_rows(rows)
        _mention_problems(learners)


@commands.command()
def show(name: Annotated[str, typer.Argument(help="The learner.")], as_json: AsJson = False) -> None:
    """Show one learner's progress, weakest topics, open misconceptions and most missed cards."""
    settings = connected_settings()
    account = learner_named(settings, name)
    if account.is_removed:
        remark(removed_notice(name))
    learner = with_runner(settings, lambda runner: _report_on(runner, account, in_detail=True))
    if as_json:
        print(json.dumps(views.as_json(learner), indent=2, ensure_ascii=False))
        return
    sections = ["\n".join(map(printable, _lines_on(report))) for report in sorted(learner.subjects, key=_rank)]
    print("\n\n".join(sections) or f"{name} has no subject yet.")
    _mention_problems([learner])


async def _report_on(runner: Runner, account: LearnerAccount, *, in_detail: bool) -> _LearnerReport:
    read = partial(reports_for_the_owner, in_detail=in_detail)
    subjects, problem = await runner.run_for(account.caller, "get_progress", read, LONGEST_SECONDS)
    return _LearnerReport(account.name, account.is_removed, subjects, problem)


def _rank(report: SubjectReport | None) -> tuple[float, float]:
    """A sort key: those furthest under their target first, then subjects without a target, by what is due."""
    if report is None:
        return math.inf, math.inf
    if report.short_of_target is None or (report.days_left or 0) < 0:
        return math.inf, -report.due
    return -report.short_of_target, -report.due


def _print_rows(rows: list[tuple[_LearnerReport, SubjectReport | None]]) -> None:
    """Print the table, with each row's sentence on readiness below it, wrapped to fit the terminal."""
    headings = ("LEARNER", "SUBJECT", "LAST STUDIED", "DUE", "NEW", "DAYS LEFT")
    heading, *lines = table_lines(headings, [_table_row(*row) for row in rows])
    width = shutil.get_terminal_size().columns
    wrapper = textwrap.TextWrapper(width, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False)
    print(heading)
    for line, (_, report) in zip(lines, rows, strict=True):
        print(line)
        if report and report.summary:
            print(wrapper.fill(printable(report.summary)))


def _table_row(learner: _LearnerReport, report: SubjectReport | None) -> list[str]:
    name = f"{learner.learner} (removed)" if learner.is_removed else learner.learner
    if report is None:
        return [name, "unknown" if learner.problem else "none yet"]
    days_left = "-" if report.days_left is None else report.days_left
    cells = (report.last_study_day or "never", report.due, report.new_cards, days_left)
    return [name, _subject_of(report), *map(str, cells)]


def _subject_of(report: SubjectReport) -> str:
    return f"{report.subject} (archived)" if report.is_archived else report.subject


def _lines_on(report: SubjectReport) -> list[str]:
    cards = ", ".join(f"{count} {status}" for status, count in (report.cards or {}).items() if count) or "none"
    lines = [_subject_of(report)]
    if report.summary:
        lines.append(f"  {report.summary}")
    lines.append(f"  Last studied: {report.last_study_day or 'never'}. Due: {report.due}. Cards: {cards}.")
    lines += _listed("Weakest topics", map(_topic_in_words, report.weakest_topics or ()))
    lines += _listed("Open misconceptions", map(_misconception_in_words, report.open_misconceptions or ()))
    lines += _listed("Most missed cards", map(_card_in_words, report.most_missed_cards or ()))
    return lines


def _listed(heading: str, entries: Iterable[str]) -> list[str]:
    lines = [f"    {entry}" for entry in entries]
    return [f"  {heading}:", *lines] if lines else [f"  {heading}: none."]


def _topic_in_words(topic: WeakTopic) -> str:
    facts = []
    if topic.attempts:
        facts.append(f"{topic.right} of {topic.attempts} right")
    if topic.open_mistakes:
        facts.append(counted(topic.open_mistakes, "open mistake"))
    return f"{_short(topic.name)}: {', '.join(facts) or 'begun in DeepTutor'}"


def _misconception_in_words(misconception: OpenMisconception) -> str:
    question = _short(misconception.question)
    given = _short(misconception.learner_answer)
    example = f'"{question}" They said "{given}", and the answer is "{_short(misconception.correct_answer)}".'
    if misconception.label is None:
        return example
    return f"{_short(misconception.label)} ({counted(misconception.times, 'time')}): {example}"


def _card_in_words(card: MissedCard) -> str:
    return f"{_short(card.front)}: missed in {card.misses} of {counted(card.reviews, 'review')}"


def _short(text: str) -> str:
    line = one_line(text)
    return line if len(line) <= MAX_QUOTED_CHARS else f"{line[: MAX_QUOTED_CHARS - 1]}…"


def _mention_problems(learners: list[_LearnerReport]) -> None:
    for learner in learners:
        if learner.problem:
            remark(f"{learner.learner}: {printable(learner.problem)}")
