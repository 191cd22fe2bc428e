"""Reads what ties subjects and items to courses, mastery paths and topics."""

from deeptutor_mcp.courses.model import LinkClues
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.items import ITEMS
from deeptutor_mcp.study.ledger.records import data_of, goal_of
from deeptutor_mcp.study.ledger.table import AMONG, as_list
from deeptutor_mcp.study.model import Item, Subject
from deeptutor_mcp.study.records import Results

_RESULTS_LOOKED_AT = 100


def link_clues(ledger: Transaction, subject: Subject) -> LinkClues:
    goal = goal_of(ledger, subject.id)
    latest_first = reversed(data_of(ledger, subject.id, Results, _RESULTS_LOOKED_AT))
    observed_paths = dict.fromkeys(each.path for results in latest_first for each in results.observations)
    return LinkClues(subject.all_names, goal.course_id, goal.path_id, list(observed_paths))


def items_on_paths(ledger: Transaction, path_ids: list[str]) -> list[Item]:
    return ITEMS.where(ledger, f"deleted_at IS NULL AND path_id != '' AND path_id IN {AMONG}", among=as_list(path_ids))


def latest_wrong_answers(ledger: Transaction, most: int) -> list[Item]:
    condition = "was_answered_wrongly AND deleted_at IS NULL"
    return ITEMS.where(ledger, condition, "ORDER BY position DESC LIMIT :most", most=most)
