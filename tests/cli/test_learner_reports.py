"""`learner list` and `learner show`, for a class that has taken a check in the real DeepTutor."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support.deeptutor import unique
from tests.support.material import linked
from tests.support.study import MISTAKE, cards

pytestmark = pytest.mark.slow

TOPICS = ["Limits", "Derivatives", "Integrals"]


def take_a_check(learner, right):
    """Answer six questions, two on each topic, of which the first `right` are answered rightly."""
    questions = [{"point": TOPICS[n // 2], "question": f"What is {n} + 1?", "answer": str(n + 1)} for n in range(6)]
    check = learner.write("start_check", questions=questions)
    answers = [{"question_id": f"q{n + 1}", "answer": str(n + 1) if n < right else "99"} for n in range(6)]
    learner.write("answer_check", check_id=check["check_id"], answers=answers)


def test_the_owner_sees_who_is_behind_and_where(household):
    subject = household.subject
    modules = [{"name": "Analysis", "knowledge_points": [{"name": name, "type": "memory"} for name in TOPICS]}]
    household.write("create_mastery_path", name=subject, goal="Pass", modules=modules)
    household.write("set_study_goal", subject=subject, deadline=str(datetime.now(UTC).date() + timedelta(20)))
    household.write("log_cards", subject=subject, cards=cards("uno", "dos"))
    ana, ben, cai = (household.add(unique(name)) for name in ("ana", "ben", "cai"))
    household.run("assign", subject, "--all")
    take_a_check(ana, right=6)
    take_a_check(ben, right=1)
    take_a_check(cai, right=4)
    ben.write("log_mistake", **MISTAKE | {"learner_answer": "cos(3x)\x1b[2J"})
    ben.write("review_card", card="dos", result="missed")
    cai.write("log_cards", subject="Diary", cards=cards("mine"))
    for archived in (subject, "Diary"):
        cai.write("edit_subject", subject=archived, archived=True)

    listed = household.run("list", COLUMNS=80)
    assert max(map(len, listed.splitlines())) <= 80
    # A row's sentence on readiness is indented below it.
    _, *rows = listed.replace("\n  ", " ").splitlines()
    assert [row.split()[0] for row in rows] == [ben.name, cai.name, ana.name]
    sentence = ben.call("get_progress")["readiness"]["summary"]
    assert rows[0].endswith(sentence)
    assert "on pace" not in sentence.lower()
    assert f"{subject} (archived)" in rows[1]

    shown = household.run("show", ben.name)
    assert sentence in shown
    assert shown.index("Derivatives: 0 of 2 right") < shown.index("Limits: 1 of 2 right")
    assert 'Inner derivative (1 time): "d/dx sin(3x)?" They said "cos(3x)' in shown
    assert "\x1b" not in shown
    assert shown.endswith("Most missed cards:\n    dos: missed in 1 of 1 review")
    assert linked(ben, ben.page).status_code == 200
    assert "There is no learner" in household.run("show", "nobody", fails=True)
