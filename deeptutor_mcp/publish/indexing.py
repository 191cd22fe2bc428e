"""Sends a learner's documents to each subject's knowledge base in DeepTutor, and has a failed base indexed again.

A look is one pass over all subjects. It takes at most one step for each, and goes by what DeepTutor shows, so a crash
loses nothing. A material is a document as DeepTutor lists it. A document is settled once it is no longer being read,
indexed or retried.

All learners and processes share one turn, and only its holder gives DeepTutor work. Side by side, files would share a
small machine's model until each of their requests took longer than DeepTutor waits.
"""

import asyncio
import json
import logging
import re
import time
import unicodedata
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from deeptutor_mcp.catalog.cleaning import clean_message
from deeptutor_mcp.concurrency import cancel_all
from deeptutor_mcp.courses import readings
from deeptutor_mcp.courses.documents import attach, materials_by_subject
from deeptutor_mcp.courses.paths import linked_to
from deeptutor_mcp.courses.readings import BASE_SUFFIX, Row, folder_of_copy
from deeptutor_mcp.errors import SetupError, ToolError
from deeptutor_mcp.material.reasons import UnusableFileError
from deeptutor_mcp.material.uploads import file_name, temporary_file
from deeptutor_mcp.publish.destination import Destination, LearnerMovedError
from deeptutor_mcp.state.locks import SharedLocks
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.documents import (
    BASES,
    DOCUMENTS,
    UNSETTLED,
    Base,
    Document,
    IndexState,
    base_of,
    documents_of,
    remove_document,
)
from deeptutor_mcp.study.ledger.links import link_clues
from deeptutor_mcp.study.ledger.subjects import all_subjects
from deeptutor_mcp.study.model import Subject
from deeptutor_mcp.upstream.api import Api, if_offered
from deeptutor_mcp.upstream.models import Health, Selection, active_embedding, health_of, index_again, stale_bases

logger = logging.getLogger(__name__)

# The pause before each try to mend a base. After the last try, the base is given up.
PAUSES_SECONDS = (0, 60, 600, 3600)
# If a base is reported as busy for this long with no progress, DeepTutor is taken to have died while indexing it.
STUCK_SECONDS = 600
FIRST_LOOK_SECONDS = 0.5
SLOWEST_LOOK_SECONDS = 15
OWNERS_LOOK_SECONDS = 1
INDEXING_TURN = "indexing a file"


@dataclass
class _Look:
    """What one look may do, and what it has found."""

    may_start: bool
    unsettled: int = 0
    # DeepTutor is indexing for this learner.
    is_busy: bool = False
    waits_for_the_turn: bool = False

    def claim_start(self) -> bool:
        """Return whether the caller may give DeepTutor work now, which a look may do only once."""
        if self.may_start and not self.is_busy:
            self.is_busy = True
            return True
        self.waits_for_the_turn = True
        return False


class Indexer:
    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._task: asyncio.Task[None] | None = None
        self._woken = asyncio.Event()
        self._pause_seconds = FIRST_LOOK_SECONDS

    def wake(self, *, at_once: bool = True) -> None:
        """Start looking, unless that is under way. With `at_once`, also cut short the pause before the next look."""
        if at_once:
            self._woken.set()
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._work())

    async def close(self) -> None:
        await cancel_all(self._task)

    async def _work(self) -> None:
        """Look again and again, until every document is settled or DeepTutor is away."""
        self._pause_seconds = FIRST_LOOK_SECONDS
        try:
            while True:
                look = await self._look()
                if look.is_busy or look.waits_for_the_turn:
                    look = await self._take_turn()
                    # The next file may be as quick. The short pause lets another process have the turn.
                    self._pause_seconds = FIRST_LOOK_SECONDS
                if not (look.unsettled or self._woken.is_set()):
                    return
                await self._pause()
        except (ToolError, SetupError, UnusableFileError, LearnerMovedError):
            pass
        except Exception:
            logger.exception("Indexing documents crashed.")

    async def _take_turn(self) -> _Look:
        """Start one piece of indexing, and hold the installation's turn until DeepTutor has finished it.

        Indexing that is under way already, as after a restart of the service, takes the place of that piece.
        """
        async with self._destination.runtime.shared_locks.turn(INDEXING_TURN):
            self._pause_seconds = FIRST_LOOK_SECONDS
            look = await self._look()
            if not look.is_busy:
                look = await self._look(may_start=True)
            while look.is_busy:
                await self._pause()
                look = await self._look()
            return look

    async def _pause(self) -> None:
        """Wait for the next look, a little longer each time, unless the indexer is woken."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._woken.wait(), self._pause_seconds)
        longer = min(1.2 * self._pause_seconds, SLOWEST_LOOK_SECONDS)
        self._pause_seconds = FIRST_LOOK_SECONDS if self._woken.is_set() else longer

    async def _look(self, *, may_start: bool = False) -> _Look:
        """Take one step for each subject. With `may_start`, one of the steps may give DeepTutor work."""
        self._woken.clear()
        destination = self._destination
        look = _Look(may_start)
        async with destination.locked("indexing"):
            await destination.confirm_account()
            subjects = await destination.ledger.read(all_subjects)
            # The ledger is read before DeepTutor, so that a document which is added meanwhile does not seem gone.
            known = await destination.ledger.read(
                lambda ledger: {each.id: documents_of(ledger, each.id) for each in subjects}
            )
            materials = await if_offered(materials_by_subject(destination.api)) or {}
            subjects = [each for each in subjects if materials.get(each.id) or known[each.id]]
            if not subjects:
                return look
            model = await active_embedding(destination.api)
            bases = {each["name"]: each for each in await destination.api.get("/api/knowledge-bases")} if model else {}
            for subject in subjects:
                step = _Step(destination, look, subject, materials.get(subject.id, []), known[subject.id])
                look.unsettled += await step.take(model, bases)
        return look


async def index_owners_bases(api: Api, locks: SharedLocks, announce: Callable[[str], None]) -> None:
    """Index the owner's own bases that the active model cannot search, each in its turn, and wait for them."""
    model = await active_embedding(api)
    if model is None:
        return
    for name in await stale_bases(api, model):
        # The bases of subjects are left to the indexer.
        if name.endswith(BASE_SUFFIX):
            continue
        announce(name)
        async with locks.turn(INDEXING_TURN):
            await index_again(api, name, model)
            await _wait_until_indexed(api, name)


async def _wait_until_indexed(api: Api, name: str) -> None:
    watched = Base("", name)
    while True:
        await asyncio.sleep(OWNERS_LOOK_SECONDS)
        row = next((each for each in await api.get("/api/knowledge-bases") if each["name"] == name), None)
        if row is None or not _is_busy(watched, await health_of(api, row)):
            return


def _is_busy(base: Base, health: Health) -> bool:
    """Whether DeepTutor is at work on the base. After too long with no sign of progress, it is taken not to be."""
    if not health.is_busy:
        base.busy_since = 0
        return False
    if not base.busy_since or (health.sign_of_progress != base.last_sign and not health.is_surely_working):
        base.busy_since = time.time()
        base.last_sign = health.sign_of_progress
    return health.is_surely_working or abs(time.time() - base.busy_since) < STUCK_SECONDS


def base_name_for(subject: Subject, existing: Collection[str]) -> str:
    """Name the subject's knowledge base. A renamed subject keeps the base of its earlier name."""
    safe = (re.sub(r'[<>:"/\\|?*#%]', " ", name).strip(" .") for name in subject.all_names)
    names = [unicodedata.normalize("NFC", f"{each}{BASE_SUFFIX}").strip() for each in safe]
    return next((each for each in names if each in existing), names[0])


class _Step:
    def __init__(
        self, destination: Destination, look: _Look, subject: Subject, materials: list[Row], known: list[Document]
    ) -> None:
        self._destination = destination
        self._api = destination.api
        self._look = look
        self._subject = subject
        self._known = known
        self._materials = {each["material_id"]: each for each in materials}
        self._documents: list[Document] = []

    async def take(self, model: Selection | None, listed: dict[str, Row]) -> int:
        """Take the step, and count the documents that are not settled yet. `listed` has DeepTutor's bases by name."""
        stored = await self._destination.ledger.read(partial(base_of, subject_id=self._subject.id))
        name = stored.name if stored and stored.name in listed else base_name_for(self._subject, listed)
        self._base = replace(stored or Base(self._subject.id, name), name=name)
        self._documents = [await self._document_of(each) for each in self._materials.values()]
        if model is None:
            self._mark(self._indexable, "no_model")
        elif self._indexable:
            await self._advance(model, listed.get(name))
        if (stored, sorted(self._known, key=repr)) != (self._base, sorted(self._documents, key=repr)):
            await self._destination.ledger.write(self._save)
        return sum(each.state in UNSETTLED for each in self._documents)

    @property
    def _indexable(self) -> list[Document]:
        return [each for each in self._documents if each.state not in ("no_text", "being_read")]

    async def _document_of(self, material: Row) -> Document:
        """Find the material's document, or make one: the learner can also add to the collection in DeepTutor."""
        material_id = material["material_id"]
        known = next((replace(each) for each in self._known if each.material_id == material_id), None)
        document = known or Document(self._subject.id, material_id, material["title"], "being_read")
        if document.state == "being_read" and material["status"] not in ("queued", "processing"):
            is_readable = material["status"] == "ready" and await readings.has_text(self._api, material_id)
            document.state = "indexing" if is_readable else "no_text"
        return document

    async def _advance(self, model: Selection, row: Row | None) -> None:
        """Create the base, send it the next document, or mend it. `row` is DeepTutor's listing of the base, if any."""
        base = self._base
        model_id = json.dumps(model, sort_keys=True)
        if base.model != model_id:
            base.model = model_id
            base.forget_tries()
            self._change_state("failed", "indexing")
        self._change_state("no_model", "indexing")
        if row is None:
            self._change_state("ready", "indexing")
            await self._send_next(self._indexable, creates_base=True)
            return
        health = await health_of(self._api, row)
        if _is_busy(base, health):
            self._look.is_busy = True
            return
        files = [each["name"] for each in (await self._api.get("/api/knowledge-bases/{}/files", base.name))["files"]]
        sent = [
            each for each in self._indexable if any(name.startswith(folder_of_copy(each.material_id)) for name in files)
        ]
        unsent = [each for each in self._indexable if each not in sent]
        is_sound = not (health.fault or health.is_busy) and health.model in (model, None)
        if is_sound:
            # A document that was given up stays failed, even if a later one has left the base sound.
            self._mark([each for each in sent if each.state != "failed"], "ready")
            await self._send_next(unsent, creates_base=False)
        elif not await self._mend(health, model, sent):
            if health.has_an_index:
                await self._send_next(unsent, creates_base=False)
            else:
                self._mark(unsent, "failed")
        if all(each.state == "ready" for each in self._indexable):
            base.forget_tries()

    async def _mend(self, health: Health, model: Selection, sent: list[Document]) -> bool:
        """Have the base indexed again, if a try is due. Returns False once the base has been given up."""
        base = self._base
        affected = [each for each in sent if each.state != "ready" or not health.has_an_index]
        is_for_a_new_model = health.model not in (model, None) and not base.tries
        base.reason = "" if is_for_a_new_model else clean_message(health.fault)[:300]
        if base.tries >= len(PAUSES_SECONDS):
            self._mark(affected, "failed")
            return False
        self._mark(affected, "indexing" if is_for_a_new_model else "retrying")
        if self._is_try_due() and self._look.claim_start():
            self._count_try()
            try:
                await index_again(self._api, base.name, model)
            except ToolError as error:
                self._note_refusal(error)
        return True

    async def _send_next(self, unsent: list[Document], *, creates_base: bool) -> None:
        """Send one document only, since a file that is added while the base is being indexed would be left out."""
        document = next((each for each in unsent if each.state != "failed"), None)
        if document is None:
            return
        if document.state == "retrying" and not self._is_try_due():
            document.state = "failed" if self._base.tries >= len(PAUSES_SECONDS) else "retrying"
            return
        if not self._look.claim_start():
            return
        if document.state == "retrying":
            self._count_try()
        try:
            await self._send(document, creates_base=creates_base)
            document.state = "indexing"
        except ToolError as error:
            self._note_refusal(error)
            document.state = "retrying"
        if creates_base and document.state == "indexing":
            clues = await self._destination.ledger.read(lambda ledger: link_clues(ledger, self._subject))
            course = (await linked_to(self._api, clues)).course
            if course:
                await attach(self._api, course, "knowledge_base", self._base.name, self._base.name)

    async def _send(self, document: Document, *, creates_base: bool) -> None:
        """Upload the document: a PDF as it is, so that passages have pages, and anything else as extracted text."""
        material_id = document.material_id
        is_pdf = self._materials[material_id].get("render_mode") == "pdf"
        filename = file_name(document.title, ".pdf" if is_pdf else ".md")
        form = {"rel_paths": folder_of_copy(material_id) + filename}
        route = ["/api/knowledge-bases/{}/upload", self._base.name]
        if creates_base:
            form["name"] = self._base.name
            route = ["/api/knowledge-bases"]
        async with temporary_file(self._destination.runtime.settings.state_dir) as path:
            if is_pdf:
                await self._api.download("/api/reading/materials/{}/raw", material_id, into=path)
            else:
                text = await readings.whole_text(self._api, material_id)
                await asyncio.to_thread(path.write_bytes, text.encode(errors="replace"))
            with path.open("rb") as file:
                await self._api.send_file(*route, field="files", filename=filename, file=file, form=form)

    def _is_try_due(self) -> bool:
        base = self._base
        return base.tries < len(PAUSES_SECONDS) and abs(time.time() - base.tried_at) >= PAUSES_SECONDS[base.tries]

    def _count_try(self) -> None:
        self._base.tries += 1
        self._base.tried_at = time.time()
        self._base.busy_since = 0

    def _note_refusal(self, error: ToolError) -> None:
        if error.is_outage:
            raise error
        self._base.reason = clean_message(error.message)[:300]

    def _mark(self, documents: list[Document], state: IndexState) -> None:
        for document in documents:
            document.state = state

    def _change_state(self, old: IndexState, new: IndexState) -> None:
        self._mark([each for each in self._documents if each.state == old], new)

    def _save(self, ledger: Transaction) -> None:
        """Save only what this step has changed, since a document may have been added meanwhile."""
        BASES.save(ledger, self._base)
        DOCUMENTS.save_all(ledger, [each for each in self._documents if each not in self._known])
        for document in self._known:
            if document.material_id not in self._materials:
                remove_document(ledger, document)
