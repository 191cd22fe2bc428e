"""Works out which paths, points, courses or subjects the name of a topic stands for."""

from dataclasses import dataclass
from datetime import date

from deeptutor_mcp.courses.model import Course, LinkClues, Linked, MasteryPath, PointKey, linked_among, syllabus_path
from deeptutor_mcp.errors import Code, ToolError, shown
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.items import items_in
from deeptutor_mcp.study.ledger.links import items_on_paths, latest_wrong_answers, link_clues
from deeptutor_mcp.study.ledger.records import goal_of
from deeptutor_mcp.study.ledger.subjects import active_subjects
from deeptutor_mcp.study.model import Card, Item, Mistake, Subject
from deeptutor_mcp.study.records import GoalTerms
from deeptutor_mcp.text.likeness import normal
from deeptutor_mcp.text.query import Query

MAX_CANDIDATES = 12
# How many of the latest mistakes are looked through for the topic's words.
MISTAKES_SEARCHED = 2000


@dataclass(frozen=True)
class SubjectGoal:
    subject: Subject
    goal: GoalTerms
    clues: LinkClues


# Each subject, with the course and paths that it is linked to.
_Links = list[tuple[SubjectGoal, Linked]]


@dataclass(frozen=True)
class Candidate:
    """A path, module, point, course or subject that a topic could mean."""

    kind: str
    id: str
    name: str
    # The ids of the points that the candidate covers, by path id.
    points: dict[str, list[str]]
    # The name of the path that a module or point is in.
    within: str = ""
    studied_as: SubjectGoal | None = None


@dataclass(frozen=True)
class Match:
    # The topic as it was given, or its name if it was given as an id.
    name: str
    candidates: list[Candidate]
    paths: list[MasteryPath]
    # The subject under whose goal the topic is studied.
    studied_as: SubjectGoal | None

    @property
    def points(self) -> set[PointKey]:
        return {(path_id, point) for each in self.candidates for path_id, ids in each.points.items() for point in ids}

    @property
    def whole_subject(self) -> Subject | None:
        """The subject that the topic covers in full. None for a module or a point, which has no cards of its own."""
        is_whole = any(each.kind in ("path", "course", "subject") for each in self.candidates)
        return self.studied_as.subject if self.studied_as and is_whole else None


def subject_goals(ledger: Transaction) -> list[SubjectGoal]:
    return [SubjectGoal(each, goal_of(ledger, each.id), link_clues(ledger, each)) for each in active_subjects(ledger)]


def match_topic(
    topic: str, paths: list[MasteryPath], courses: list[Course], subjects: list[SubjectGoal], today: date
) -> Match:
    """Find what a name or id stands for.

    The topic is studied under the subject that it names, or else under the linked subject with the nearest deadline.
    """

    def next_deadline(each: SubjectGoal) -> date:
        return each.goal.deadline if each.goal.deadline and each.goal.deadline >= today else date.max

    names = {path.id: path.name for path in paths}
    links = [(each, linked_among(each.clues, courses, names)) for each in subjects]
    paths = [*paths, *filter(None, [_path_of_uncovered_units(course, paths, links) for course in courses])]
    chosen = _choose(topic, _candidates(paths, courses, links))
    paths = [path for path in paths if any(path.id in each.points for each in chosen)]
    named = [each.studied_as for each in chosen if each.studied_as]
    linked = sorted((each for each, link in links if _linked_paths(link, paths)), key=next_deadline)
    name = next((each.name for each in chosen if each.id == topic), topic)
    return Match(name, chosen, paths, next(iter(named + linked), None))


def _linked_paths(link: Linked, paths: list[MasteryPath]) -> list[MasteryPath]:
    """Pick the paths that a subject is linked to, including the path that is made of its course's units."""
    return [path for path in paths if path.id in link.path_ids or (link.course and link.course.id == path.id)]


def _path_of_uncovered_units(course: Course, paths: list[MasteryPath], links: _Links) -> MasteryPath | None:
    """Make a path of those units of the course that no path of the course or of a linked subject covers."""
    ids = {*course.resource_ids, *(path_id for _, link in links if link.course == course for path_id in link.path_ids)}
    return syllabus_path(course, [path for path in paths if path.id in ids])


def _candidates(paths: list[MasteryPath], courses: list[Course], links: _Links) -> list[Candidate]:
    points = {path.id: [point.id for point in path.points] for path in paths}
    found = []
    for path in paths:
        if not path.is_syllabus:
            found.append(Candidate("path", path.id, path.name, {path.id: points[path.id]}))
        for module in path.modules:
            if not path.is_syllabus:
                ids = [point.id for point in module.points]
                found.append(Candidate("module", module.id, module.name, {path.id: ids}, path.name))
            found += [Candidate("point", each.id, each.name, {path.id: [each.id]}, path.name) for each in module.points]
    for course in courses:
        attached = {each: points[each] for each in (*course.resource_ids, course.id) if each in points}
        subject = next((each for each, link in links if link.course == course), None)
        found.append(Candidate("course", course.id, course.name, attached, studied_as=subject))
    for subject, link in links:
        linked = {path.id: points[path.id] for path in _linked_paths(link, paths)}
        found.append(Candidate("subject", subject.subject.id, subject.subject.name, linked, studied_as=subject))
    return found


def _choose(topic: str, candidates: list[Candidate]) -> list[Candidate]:
    """The candidates that have the topic as their id, or else as their name, or else have all of its words.

    Raise if the topic is ambiguous: the candidates belong to several subjects, or no single one covers all their paths.
    """
    query = Query(topic)
    chosen = (
        [each for each in candidates if each.id == topic]
        or [each for each in candidates if normal(each.name) == normal(topic)]
        or [each for each in candidates if query.names(each.name)]
        or [each for each in candidates if query.names(f"{each.name} {each.within}")]
    )
    paths = {path_id for each in chosen for path_id in each.points}
    subjects = {each.studied_as.subject.id for each in chosen if each.studied_as}
    if chosen and (len(subjects) > 1 or not any(set(each.points) == paths for each in chosen)):
        listed = "; ".join(
            f"{each.kind} {shown(each.name)}{each.within and f' in {shown(each.within)}'} (id {each.id})"
            for each in chosen[:MAX_CANDIDATES]
        )
        message = f"{shown(topic)} could mean: {listed}. Ask the learner, and call again with one id as the topic."
        raise ToolError(Code.AMBIGUOUS_TOPIC, message, "topic")
    return chosen


def items_for(ledger: Transaction, match: Match) -> list[Item]:
    """The topic's items, newest first: those on its points, mistakes that have its words, and a whole subject's own."""
    query = Query(match.name)
    points = match.points
    found = [item for item in items_on_paths(ledger, [path.id for path in match.paths]) if item.point in points]
    found += [item for item in latest_wrong_answers(ledger, MISTAKES_SEARCHED) if query.is_wholly_in(_words_of(item))]
    if match.whole_subject:
        found += [item for kind in (Card, Mistake) for item in items_in(ledger, match.whole_subject.id, kind)]
    by_position = {item.position: item for item in found if not item.is_suspended}
    return [by_position[position] for position in sorted(by_position, reverse=True)]


def _words_of(item: Item) -> str:
    return f"{item.front} {item.explanation} {item.misconception if isinstance(item, Mistake) else ''} {item.back}"
