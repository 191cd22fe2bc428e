"""Reads the facts that tie a subject to a course or a mastery path."""

from deeptutor_mcp.courses.model import LinkClues
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.records import data_of, goal_of
from deeptutor_mcp.study.model import Subject
from deeptutor_mcp.study.records import Results

_RESULTS_LOOKED_AT = 100


def link_clues(ledger: Transaction, subject: Subject) -> LinkClues:
    goal = goal_of(ledger, subject.id)
    latest_first = reversed(data_of(ledger, subject.id, Results, _RESULTS_LOOKED_AT))
    observed_paths = dict.fromkeys(each.path for results in latest_first for each in results.observations)
    return LinkClues(subject.all_names, goal.course_id, goal.path_id, list(observed_paths))
