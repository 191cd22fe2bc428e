"""Keeps every released name importable at its old place. Nothing of ours uses these places."""

import importlib
import pkgutil
import sys
from collections.abc import Sequence
from functools import partial
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from operator import attrgetter
from types import ModuleType
from typing import Any

# Old place to new place, within this package. A row is a whole module, one `module:name`, which wins over its module's
# row, or a `module:Class.attribute` with the attribute's new name.
MOVED = {
    "auth.oauth.tokens:digest_of": "auth.keys:digest_of",
    "deployment.machine:Installation": "upstream.local:Installation",
    "deployment.machine:Listener": "upstream.local:Listener",
    "deployment.machine:exposed_address": "upstream.local:exposed_address",
    "deployment.machine:has_deeptutor_command": "upstream.local:has_deeptutor_command",
    "deployment.machine:installation_behind": "upstream.local:installation_behind",
    "deployment.machine:listeners_at": "upstream.local:listeners_at",
    "deployment.plan:Plan": "deployment.plan:SetupPlan",
    "embedded.instance:RESTART_PAUSE_SECONDS": "embedded.child:RESTART_PAUSE_SECONDS",
    "embedded.instance:START_SECONDS": "embedded.child:START_SECONDS",
    "embedded.instance:STOP_SECONDS": "embedded.child:STOP_SECONDS",
    "study.bank": "study.store.bank",
    "study.bank:MAX_LINKS": "study.store.categories:MAX_LINKS",
    "study.bank:category_named": "study.store.categories:category_named",
    "study.bank:create_category": "study.store.categories:create_category",
    "study.bank:file_under": "study.store.categories:file_under",
    "study.bank:list_categories": "study.store.categories:list_categories",
    "study.bank:paged": "study.store.bank:entries",
    "study.briefing": "study.sessions.briefing",
    "study.briefing:HOW_TO_BEGIN": "study.sessions.from_deeptutor:HOW_TO_BEGIN",
    "study.cards": "study.cards.reviews",
    "study.cards:add_cards": "study.cards.adding:add_cards",
    "study.cards:card_view": "study.cards.lookup:card_view",
    "study.cards:find_card": "study.cards.lookup:find_card",
    "study.checklist": "study.planning.revision",
    "study.deck": "study.cards.deck",
    "study.finding": "study.store.subject_index",
    "study.finding:Shelf": "study.store.subject_index:SubjectIndex",
    "study.finishing": "study.sessions.finishing",
    "study.finishing:RETRY_SECONDS": "study.store.times:OCCASION_SECONDS",
    "study.focus": "study.cards.focus",
    "study.focus:Plan": "study.cards.focus:FocusPlan",
    "study.focus_rules": "study.cards.focus_rules",
    "study.focus_rules:Situation": "study.cards.focus_rules:FocusInputs",
    "study.forgetting": "study.sessions.forgetting",
    "study.forgetting:MAX_CONVERSATIONS_CHECKED": "study.store.chats:MAX_CONVERSATIONS_CHECKED",
    "study.forgetting:facts_citing": "memory.evidence:facts_citing",
    "study.formats": "study.store.formats",
    "study.formats:Tally": "study.store.formats:ReviewState",
    "study.goals": "study.sessions.goals",
    "study.holdings": "study.planning.topic_data",
    "study.holdings:Holdings": "study.planning.from_rows:topic_data",
    "study.holdings:Key": "study.store.entries:PointKey",
    "study.holdings:is_mistake": "study.planning.from_rows:is_mistake",
    "study.holdings:is_open_mistake": "study.planning.from_rows:is_open_mistake",
    "study.holdings:is_weak": "study.planning.from_rows:is_weak",
    "study.holdings:key_of": "study.planning.from_rows:key_of",
    "study.holdings:lapses_of": "study.planning.from_rows:lapses_of",
    "study.inputs:Mistake": "study.inputs:NewMistake",
    "study.links": "study.mistakes.links",
    "study.links:paths_of": "study.store.courses:paths_of",
    "study.links:points_in": "study.planning.from_rows:points_in",
    "study.misconceptions": "study.mistakes.misconceptions",
    "study.mistakes": "study.mistakes.saving",
    "study.mistakes:FILING_SECONDS": "study.mistakes.labels:FILING_SECONDS",
    "study.names": "study.store.ids",
    "study.names:normal": "text.likeness:normal",
    "study.names:one_line": "text.spacing:one_line",
    "study.planning": "study.planning.schedule",
    "study.planning:checklist": "study.planning.revision:checklist",
    "study.planning:is_mistake": "study.planning.from_rows:is_mistake",
    "study.planning:is_weak": "study.planning.from_rows:is_weak",
    "study.planning:key_of": "study.planning.from_rows:key_of",
    "study.planning:lapses_of": "study.planning.from_rows:lapses_of",
    "study.progress": "study.sessions.progress",
    "study.progress:cards_and_mistakes": "study.store.entry_index:count",
    "study.rules": "study.cards.rules",
    "study.rules:Entry": "study.planning.from_rows:Row",
    "study.rules:MOVED_ON": "study.store.formats:MOVED_ON",
    "study.rules:RATINGS": "study.store.bank:RATINGS",
    "study.rules:SECURE_DAYS": "study.store.entries:SECURE_DAYS",
    "study.rules:Status": "study.store.entries:Status",
    "study.rules:free_days": "study.planning.from_rows:free_days",
    "study.rules:reviews_of": "study.planning.from_rows:reviews_of",
    "study.rules:section_for": "study.store.entries:section_for",
    "study.rules:status_of": "study.planning.from_rows:status_of",
    "study.rules:was_last_free": "study.planning.from_rows:was_last_free",
    "study.store.subject:Study.keep_books": "save_bookkeeping",
    "study.store.subject:Study.touch": "ensure_notebook",
    "study.subject": "study.store.subject",
    "study.subject:Saved": "study.store.notebooks:StoredRecord",
    "study.transcripts": "study.sessions.transcripts",
    "study.transcripts:MAX_GAP": "study.store.chats:MAX_GAP",
    "study.transcripts:MAX_PARTS": "study.store.chats:MAX_PARTS",
    "study.transcripts:SOURCE": "study.store.chats:SOURCE",
    "study.transcripts:is_ours": "study.store.chats:is_ours",
    "tools.dashboard": "web.progress_data",
    "tools.edits": "tools.support.edits",
    "tools.evidence": "memory.evidence",
    "tools.hits": "search.ranking",
    "tools.knowledge_files": "search.knowledge_files",
    "tools.matching": "tools.support.matching",
    "tools.outline": "tools.support.outline",
    "tools.outline:Plan": "tools.support.outline:OutlineChange",
    "tools.params": "tools.support.params",
    "tools.passages": "search.passages",
    "tools.sources": "search.sources",
    "tools.sources.books": "search.sources.books",
    "tools.sources.conversations": "search.sources.conversations",
    "tools.sources.knowledge": "search.sources.knowledge",
    "tools.sources.notebooks": "search.sources.notebooks",
    "tools.sources.paths": "search.sources.paths",
    "tools.sources.questions": "search.sources.questions",
    "tools.sources.readings": "search.sources.readings",
    "tools.sources.source": "search.sources.source",
    "tools.sources.source:Finds": "search.sources.source:SourceResults",
    "tools.study:CardNames": "tools.study.params:CardNames",
    "tools.study:Cards": "tools.study.params:Cards",
    "tools.study:GoalField": "tools.study.params:GoalField",
    "tools.study:SessionId": "tools.study.params:SessionId",
    "tools.study:Subject": "tools.study.params:Subject",
    "tools.study:finish_session": "tools.study.sessions:finish_session",
    "tools.study:list_misconceptions": "tools.study.sessions:list_misconceptions",
    "tools.study:log_mistake": "tools.study.sessions:log_mistake",
    "tools.study:start_session": "tools.study.sessions:start_session",
    "tools.study:get_due_cards": "tools.study.cards:get_due_cards",
    "tools.study:log_cards": "tools.study.cards:log_cards",
    "tools.study:review_card": "tools.study.cards:review_card",
    "tools.study:update_focus": "tools.study.cards:update_focus",
    "tools.study:get_progress": "tools.study.goals:get_progress",
    "tools.study:log_benchmark": "tools.study.goals:log_benchmark",
    "tools.study:set_study_goal": "tools.study.goals:set_study_goal",
    "tools.study:forget_session": "tools.study.mending:forget_session",
    "tools.subjects": "study.sessions.current_subject",
    "tools.subjects:MAX_UNSAVED_SUBJECTS": "catalog.backend:MAX_REMEMBERED",
    "tools.subjects:SESSION_SECONDS": "study.store.times:OCCASION_SECONDS",
    "tools.terms": "text.query",
    "tools.text": "text.slices",
    "tools.text:squeezed": "text.spacing:one_line",
    "tools.topics": "study.planning.topics",
    "upstream.accounts:Accounts.session_for": "login_for",
    "upstream.api:Api.session": "login",
    "upstream.api:together": "concurrency:together",
    "upstream.pool:IDLE_SECONDS": "upstream.http:IDLE_SECONDS",
    "upstream.pool:LARGE_BYTES": "upstream.http:LARGE_BYTES",
    "upstream.pool:SHARED_BYTES": "upstream.http:SHARED_BYTES",
    "upstream.retrieval.command": "upstream.helper.command",
    "upstream.retrieval.process": "upstream.helper.process",
    "upstream.retrieval.supervisor:IDLE_SECONDS": "upstream.helper.supervisor:IDLE_SECONDS",
    "upstream.retrieval.supervisor:Result": "upstream.helper.supervisor:Result",
    "upstream.session": "upstream.login",
    "upstream.session:Session": "upstream.login:Login",
}

_PREFIX = f"{__package__}."
_OLD_MODULES = {_PREFIX + old.partition(":")[0] for old in MOVED}


def serve_old_places() -> None:
    sys.meta_path.insert(0, _OldPlaceFinder())


class _OldPlaceFinder(MetaPathFinder):
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in _OLD_MODULES:
            return None
        spec = PathFinder.find_spec(name, path)
        # An upgrade can leave the folder of a package that has moved, holding only cached bytecode.
        if spec is None or spec.origin is None:
            return ModuleSpec(name, _OldPlaceLoader(None), is_package=True)
        spec.loader = _OldPlaceLoader(spec.loader)
        return spec


class _OldPlaceLoader(Loader):
    """Runs the module, if it still exists, and then lets it answer for the names that have left it."""

    def __init__(self, usual: Loader | None) -> None:
        self._usual = usual

    def __getattr__(self, name: str) -> Any:
        return getattr(self._usual, name)

    def exec_module(self, module: ModuleType) -> None:
        if self._usual:
            self._usual.exec_module(module)
        old_module = module.__name__.removeprefix(_PREFIX)
        vars(module)["__getattr__"] = partial(_moved_from, old_module)
        for name in _names_that_left(old_module):
            owner, _, attribute = name.rpartition(".")
            if owner:
                setattr(getattr(module, owner), attribute, property(attrgetter(MOVED[f"{old_module}:{name}"])))


def _names_that_left(old_module: str) -> list[str]:
    return [old.partition(":")[2] for old in MOVED if old.startswith(f"{old_module}:")]


def _moved_from(old_module: str, name: str) -> Any:
    if place := MOVED.get(f"{old_module}:{name}"):
        return pkgutil.resolve_name(_PREFIX + place)
    if old_module in MOVED and not name.startswith("_") and name in _public_names_in(MOVED[old_module]):
        return pkgutil.resolve_name(f"{_PREFIX}{MOVED[old_module]}:{name}")
    if old_module in MOVED and name == "__all__":
        return [*_public_names_in(MOVED[old_module]), *_names_that_left(old_module)]
    raise AttributeError(f"module {_PREFIX + old_module!r} has no attribute {name!r}")


def _public_names_in(module: str) -> list[str]:
    return [name for name in vars(importlib.import_module(_PREFIX + module)) if not name.startswith("_")]
