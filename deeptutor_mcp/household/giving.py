"""Gives an assignment to one learner. Giving it again updates, and leaves their progress as it is."""

import asyncio
import shutil
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

from deeptutor_mcp.caller import Caller
from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.runner import Runner
from deeptutor_mcp.courses.linking import linked_to
from deeptutor_mcp.courses.model import Linked
from deeptutor_mcp.errors import Code, ToolError, shown
from deeptutor_mcp.household.assignment import Assignment, Cards, Outline, Reading, outline_of
from deeptutor_mcp.material.reasons import UnusableFileError
from deeptutor_mcp.material.serving import THE_FILE
from deeptutor_mcp.material.uploads import new_folder
from deeptutor_mcp.study.cards.adding import new_card
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ids import digest, item_id_for
from deeptutor_mcp.study.ledger.anki import ANKI_NOTES, NOTE_TYPES, erase_unused_notes
from deeptutor_mcp.study.ledger.items import item_by_id, items_in, save_item
from deeptutor_mcp.study.ledger.links import link_clues
from deeptutor_mcp.study.material.importing import NEW_CARDS_PER_DAY
from deeptutor_mcp.study.model import Card
from deeptutor_mcp.study.records import GoalTerms
from deeptutor_mcp.study.service.call import Reply, StudyService
from deeptutor_mcp.study.service.documents import add_document
from deeptutor_mcp.study.service.media import media_lock, move_media_in
from deeptutor_mcp.study.subjects.goals import change_goal
from deeptutor_mcp.text.likeness import distinct, identity_of, normal
from deeptutor_mcp.text.media_marks import media_in
from deeptutor_mcp.tools import CATALOG

GIVING_SECONDS = 1800

# What is to be learnt, and by when, is the owner's to say.
_ASSIGNED = ("goal", "deadline", "mission", "phases", "milestones", "topic_weights")
# How to study is the learner's. The owner's value is only where they begin.
_SUGGESTED = ("benchmark_weekday", "new_cards_per_day", "minutes_per_day")
_WORDS_OF_A_CARD = ("front", "back", "explanation", "cloze", "sense")


@dataclass
class Given:
    counts: Counter[str] = field(default_factory=Counter)
    # What was left as it is, and why.
    remarks: list[str] = field(default_factory=list)


class Giver:
    def __init__(self, runner: Runner, learner: Caller, assignment: Assignment) -> None:
        self._runner, self._learner, self._assignment = runner, learner, assignment
        self._given = Given()

    async def give(self) -> Given:
        await self._runner.run_for(self._learner, "add_material", self._give, GIVING_SECONDS)
        return self._given

    async def _give(self, call: Call) -> None:
        service = await StudyService.open(call, self._assignment.subject)
        subject = (await service.choice()).subject
        linked = await linked_to(call.api, await service.read(lambda ledger: link_clues(ledger, subject)))
        course_id = await self._course(linked)
        path_ids = [await self._outline(call, each, linked, course_id) for each in self._assignment.outlines]
        links = {"course_id": course_id, "path_id": next(iter(path_ids), None)}
        async with media_lock(service):
            await asyncio.to_thread(self._copy_media, call.runtime.settings.state_dir, service.learner.media_folder)
            await service.save(lambda context: self._store(context, links))
        for reading in self._assignment.readings:
            await self._reading(service, reading)

    async def _use(self, tool: str, **arguments: object) -> Reply:
        """Write as the learner by running the tool, so that its validation applies."""
        return dict(await self._runner.run_whole(self._learner, CATALOG.tools[tool], arguments | {"confirm": True}))

    async def _course(self, linked: Linked) -> str | None:
        if (course := self._assignment.course) is None:
            return None
        own = next((each for each in linked.courses if normal(each.name) == normal(course.name)), None)
        course_id = own.id if own else str((await self._use("create_course", name=course.name))["course"]["id"])
        if course.units:
            units = [{"title": unit.title, "topics": unit.topics} for unit in course.units]
            await self._use("replace_course_syllabus", course_id=course_id, units=units)
        return course_id

    async def _outline(self, call: Call, outline: Outline, linked: Linked, course_id: str | None) -> str:
        path_id = next((key for key, name in linked.path_names.items() if normal(name) == normal(outline.name)), None)
        if path_id is None:
            sent = {"name": outline.name, "goal": outline.goal, "modules": outline.modules, "course_id": course_id}
            self._given.counts["outlines"] += 1
            return str((await self._use("create_mastery_path", **sent))["path_id"])
        if (await outline_of(call.api, path_id)).modules != outline.modules:
            revision = (await call.api.get("/api/mastery-paths/progress/{}", path_id))["version"]
            try:
                await self._use(
                    "replace_mastery_outline", path_id=path_id, expected_revision=revision, modules=outline.modules
                )
                self._given.counts["outlines"] += 1
            except ToolError as error:
                if error.code not in (Code.CONFLICT, Code.INVALID_ARGUMENT):
                    raise
                self._given.remarks.append(f"The outline {shown(outline.name)} stays as it is. {error.message}")
        return path_id

    def _copy_media(self, state_dir: Path, target: Path) -> None:
        cards, folder = self._assignment.cards, new_folder(state_dir)
        names = {name for note in cards.notes for name in note.media.values()}
        try:
            for name in names.union(*(media_in(each.front, each.back, each.explanation) for each in cards.items)):
                if (source := self._assignment.media_folder / name).exists() and not (target / name).exists():
                    shutil.copy(source, folder / name)
            move_media_in(folder, target)
        except UnusableFileError as error:
            raise ToolError(Code.CONFLICT, str(error)) from None
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def _store(self, context: StudyContext, links: dict[str, str | None]) -> Reply:
        own, owners = context.goal, self._assignment.goal
        terms = {name: getattr(owners, name) for name in _ASSIGNED}
        terms |= {name: getattr(owners, name) for name in _SUGGESTED if getattr(own, name) is None}
        if own.new_cards_per_day is None and not owners.new_cards_per_day:
            terms["new_cards_per_day"] = NEW_CARDS_PER_DAY
        changes = {name: value for name, value in (terms | links).items() if value is not None}
        self._given.counts["goals"] += change_goal(context, GoalTerms.model_validate(dict(own) | changes)) == "saved"
        self._given.counts.update(_give_cards(context, self._assignment.cards))
        return {}

    async def _reading(self, service: StudyService, reading: Reading) -> None:
        folder = await asyncio.to_thread(new_folder, service.call.runtime.settings.state_dir)
        try:
            await asyncio.to_thread(shutil.copy, reading.path, folder / THE_FILE)
            subject, suffix = (await service.choice()).subject, reading.path.suffix
            added = await add_document(service, subject, folder / THE_FILE, reading.title, suffix, reading.material_id)
            self._given.counts["documents"] += added.is_new
        except UnusableFileError as error:
            self._given.remarks.append(f"The document {shown(reading.title)} was left out. {error}")
        finally:
            await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)


def _give_cards(context: StudyContext, cards: Cards) -> Counter[str]:
    """A copy's id comes from its original's, so it is found again however either has been reworded."""
    ledger, counts = context.ledger, Counter[str]()
    own = {identity_of(each.front, each.back) for each in items_in(ledger, context.subject.id, Card)}
    for original in cards.items:
        first_id = cards.first_ids.get(original.id, original.id)
        copy_id = item_id_for("card", f"card-{context.subject.id}-{digest(first_id)}")
        copy = item_by_id(ledger, copy_id)
        if isinstance(copy, Card):
            if copy.deleted_at is None and (updated := _updated(copy, original)) != copy:
                save_item(ledger, updated)
                counts["cards updated"] += 1
        elif identity_of(original.front, original.back) not in own:
            copy = replace(new_card(context, "", "", None), id=copy_id, came_in_bulk=True)
            copy.note_id, copy.ordinal, copy.anki = original.note_id, original.ordinal, original.anki
            save_item(ledger, _updated(copy, original))
            counts["cards"] += 1
    for note_type in cards.note_types:
        NOTE_TYPES.save(ledger, note_type)
    for note in cards.notes:
        ANKI_NOTES.save(ledger, note)
    erase_unused_notes(ledger)
    return counts


def _updated(copy: Card, original: Card) -> Card:
    """Of two edits, the later stands."""
    if copy.edited_at > original.edited_at:
        return copy
    words = {name: getattr(original, name) for name in _WORDS_OF_A_CARD}
    return replace(copy, **words, tags=distinct((*copy.tags, *original.tags)), edited_at=original.edited_at)
