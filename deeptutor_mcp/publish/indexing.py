"""Sends a learner's documents to each subject's knowledge base in DeepTutor, and has a failed base indexed again.

A look is one pass over all subjects. It gives DeepTutor at most one job, and goes by what DeepTutor shows, so a crash
loses nothing. A material is a document as DeepTutor lists it. A document is settled once it is no longer being read,
indexed or retried.

All learners and processes share one turn, and only its holder gives DeepTutor work. Side by side, files would share a
small machine's model until each of their requests took longer than DeepTutor waits.
"""

import asyncio
import json
import re
import time
import unicodedata
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial

from deeptutor_mcp.catalog.cleaning import clean_message
from deeptutor_mcp.courses import readings
from deeptutor_mcp.courses.documents import attach, materials_by_subject
from deeptutor_mcp.courses.paths import linked_to
from deeptutor_mcp.courses.readings import BASE_SUFFIX, Row, folder_of_copy
from deeptutor_mcp.errors import ToolError
from deeptutor_mcp.material.uploads import file_name, temporary_file
from deeptutor_mcp.publish.destination import BackgroundJob, Destination
from deeptutor_mcp.state.locks import SharedLocks
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.documents import (
    BASES,
    UNSETTLED,
    Base,
    Document,
    IndexState,
    documents_of,
    save_indexing,
)
from deeptutor_mcp.study.ledger.links import link_clues
from deeptutor_mcp.study.ledger.subjects import all_subjects
from deeptutor_mcp.study.model import Subject
from deeptutor_mcp.upstream.api import Api, if_offered
from deeptutor_mcp.upstream.models import Health, Selection, active_embedding, health_of, index_again, stale_bases

# The pause before each try to mend a base. After the last try, the base is given up.
PAUSES_SECONDS = (0, 60, 600, 3600)
# If a base is reported as busy for this long with no progress, DeepTutor is taken to have died while indexing it.
STUCK_SECONDS = 600
FIRST_LOOK_SECONDS = 0.5
SLOWEST_LOOK_SECONDS = 15
OWNERS_LOOK_SECONDS = 1
INDEXING_LOCK = "indexing a file"


class Indexer(BackgroundJob):
    _pause_seconds = FIRST_LOOK_SECONDS

    async def _work(self) -> None:
        """Look again and again, until every document is settled or DeepTutor is away."""
        self._pause_seconds = FIRST_LOOK_SECONDS
        while True:
            steps = await self._look()
            if any(step.is_busy or step.work for step in steps):
                steps = await self._take_turn()
                # The next file may be as quick. The short pause lets another process have the turn.
                self._pause_seconds = FIRST_LOOK_SECONDS
            if not any(document.state in UNSETTLED for step in steps for document in step.documents):
                return
            await self._pause()

    async def _take_turn(self) -> list["_IndexingStep"]:
        """Start one piece of indexing, and hold the installation's turn until DeepTutor has finished it.

        Indexing that is under way already, as after a restart of the service, takes the place of that piece.
        """
        async with self.destination.runtime.shared_locks.hold_for_long(INDEXING_LOCK):
            self._pause_seconds = FIRST_LOOK_SECONDS
            steps = await self._look(may_start=True)
            while any(step.is_busy for step in steps):
                await self._pause()
                steps = await self._look()
            return steps

    async def _pause(self) -> None:
        """Wait for the next look, a little longer each time, unless the indexer is woken."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._woken.wait(), self._pause_seconds)
        longer = min(1.2 * self._pause_seconds, SLOWEST_LOOK_SECONDS)
        self._pause_seconds = FIRST_LOOK_SECONDS if self._woken.is_set() else longer

    async def _look(self, *, may_start: bool = False) -> list["_IndexingStep"]:
        """Plan a step for each subject with documents. With `may_start`, give an idle DeepTutor one step's work."""
        self._woken.clear()
        destination = self.destination
        async with destination.locked("indexing"):
            await destination.confirm_account()
            # The ledger is read before DeepTutor, so that a document which is added meanwhile does not seem gone.
            steps = await destination.read(
                lambda ledger: [_IndexingStep(ledger, destination, subject) for subject in all_subjects(ledger)]
            )
            materials = await if_offered(materials_by_subject(destination.api)) or {}
            steps = [step for step in steps if materials.get(step.subject.id) or step.known]
            if not steps:
                return []
            model = await active_embedding(destination.api)
            bases = {each["name"]: each for each in await destination.api.get("/api/knowledge-bases")} if model else {}
            for step in steps:
                await step.plan(materials.get(step.subject.id, []), model, bases)
            for step in steps:
                if may_start and step.work and not any(each.is_busy for each in steps):
                    step.is_busy = True
                    await step.work()
                    await step.save()
        return steps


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
        async with locks.hold_for_long(INDEXING_LOCK):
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
    has_a_new_sign = health.sign_of_progress != base.last_sign and not health.is_surely_working
    if has_a_new_sign or not base.busy_since:
        base.busy_since = time.time()
        base.last_sign = health.sign_of_progress
    return health.is_surely_working or abs(time.time() - base.busy_since) < STUCK_SECONDS


def base_name_for(subject: Subject, existing: Collection[str]) -> str:
    """Name the subject's knowledge base. A renamed subject keeps the base of its earlier name."""
    safe = (re.sub(r'[<>:"/\\|?*#%]', " ", name).strip(" .") for name in subject.all_names)
    names = [unicodedata.normalize("NFC", f"{each}{BASE_SUFFIX}").strip() for each in safe]
    return next((each for each in names if each in existing), names[0])


class _IndexingStep:
    """Compares one subject's documents with DeepTutor, and finds the next work to give DeepTutor for them."""

    def __init__(self, ledger: Transaction, destination: Destination, subject: Subject) -> None:
        self._destination = destination
        self.subject = subject
        # The documents as the ledger had them, and as they are now.
        self.known = documents_of(ledger, subject.id)
        self.documents: list[Document] = []
        self._known_base = BASES.get(ledger, subject.id)
        self._base = replace(self._known_base or Base(subject.id, name=""))
        self._materials: dict[str, Row] = {}
        # DeepTutor is indexing for this subject.
        self.is_busy = False
        self.work: Callable[[], Awaitable[None]] | None = None

    async def plan(self, materials: list[Row], model: Selection | None, listed: dict[str, Row]) -> None:
        """Bring the documents' states up to date, and set `work`. `listed` has DeepTutor's bases by name."""
        if self._base.name not in listed:
            self._base.name = base_name_for(self.subject, listed)
        self._materials = {each["material_id"]: each for each in materials}
        self.documents = [await self._document_of(each) for each in self._materials.values()]
        if model is None:
            self._mark(self._indexable, "no_model")
        elif self._indexable:
            await self._advance(model, listed.get(self._base.name))
        await self.save()

    async def save(self) -> None:
        """Save only what this step has changed, since a document may have been added meanwhile."""
        changed = [each for each in self.documents if each not in self.known]
        gone = [each for each in self.known if each.material_id not in self._materials]
        if changed or gone or self._base != self._known_base:
            await self._destination.write(save_indexing, self._base, changed, gone)

    @property
    def _api(self) -> Api:
        return self._destination.api

    @property
    def _indexable(self) -> list[Document]:
        return [each for each in self.documents if each.state not in ("no_text", "being_read")]

    async def _document_of(self, material: Row) -> Document:
        """Find the material's document, or make one: the learner can also add to the collection in DeepTutor."""
        material_id = material["material_id"]
        known = next((replace(each) for each in self.known if each.material_id == material_id), None)
        document = known or Document(self.subject.id, material_id, material["title"], "being_read")
        if document.state == "being_read" and material["status"] not in ("queued", "processing"):
            is_readable = material["status"] == "ready" and await readings.has_text(self._api, material_id)
            document.state = "indexing" if is_readable else "no_text"
        return document

    async def _advance(self, model: Selection, row: Row | None) -> None:
        """Plan to create the base, to send it a document, or to mend it. `row` is the base as listed, if it is."""
        base = self._base
        model_id = json.dumps(model, sort_keys=True)
        if base.model != model_id:
            base.model = model_id
            base.forget_tries()
            self._change_state("failed", "indexing")
        self._change_state("no_model", "indexing")
        if row is None:
            self._change_state("ready", "indexing")
            self._plan_to_send(self._indexable, creates_base=True)
            return
        health = await health_of(self._api, row)
        if _is_busy(base, health):
            self.is_busy = True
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
            self._plan_to_send(unsent, creates_base=False)
        elif not self._plan_to_mend(health, model, sent):
            if health.has_an_index:
                self._plan_to_send(unsent, creates_base=False)
            else:
                self._mark(unsent, "failed")
        if all(each.state == "ready" for each in self._indexable):
            base.forget_tries()

    def _plan_to_mend(self, health: Health, model: Selection, sent: list[Document]) -> bool:
        """Plan to have the base indexed again, if a try is due. Return False once the base has been given up."""
        base = self._base
        affected = [each for each in sent if each.state != "ready" or not health.has_an_index]
        is_for_a_new_model = health.model not in (model, None) and not base.tries
        base.reason = "" if is_for_a_new_model else clean_message(health.fault)[:300]
        if base.tries >= len(PAUSES_SECONDS):
            self._mark(affected, "failed")
            return False
        self._mark(affected, "indexing" if is_for_a_new_model else "retrying")
        if self._is_try_due():
            self.work = partial(self._mend, model)
        return True

    async def _mend(self, model: Selection) -> None:
        self._count_try()
        await self._is_accepted(index_again(self._api, self._base.name, model))

    def _plan_to_send(self, unsent: list[Document], *, creates_base: bool) -> None:
        """Plan to send one document only, since a file that is added while the base is being indexed is left out."""
        document = next((each for each in unsent if each.state != "failed"), None)
        if document is None:
            return
        if document.state != "retrying" or self._is_try_due():
            self.work = partial(self._send, document, creates_base=creates_base)
        elif self._base.tries >= len(PAUSES_SECONDS):
            document.state = "failed"

    async def _send(self, document: Document, *, creates_base: bool) -> None:
        if document.state == "retrying":
            self._count_try()
        if not await self._is_accepted(self._upload(document, creates_base=creates_base)):
            document.state = "retrying"
            return
        document.state = "indexing"
        if creates_base:
            course = (await linked_to(self._api, await self._destination.read(link_clues, self.subject))).course
            if course:
                await attach(self._api, course, "knowledge_base", self._base.name, self._base.name)

    async def _upload(self, document: Document, *, creates_base: bool) -> None:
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

    async def _is_accepted(self, request: Awaitable[object]) -> bool:
        """Await the request. If DeepTutor refuses it, keep the reason for the owner."""
        try:
            await request
        except ToolError as error:
            if error.is_outage:
                raise
            self._base.reason = clean_message(error.message)[:300]
            return False
        return True

    def _mark(self, documents: list[Document], state: IndexState) -> None:
        for document in documents:
            document.state = state

    def _change_state(self, old: IndexState, new: IndexState) -> None:
        self._mark([each for each in self.documents if each.state == old], new)
