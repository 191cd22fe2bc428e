"""Mistakes, and the misconceptions that they add up to."""

from tests.support.study import MISTAKE, finish


def test_a_misconceptions_history(learner):
    finish(learner, 1, session_id="one", mistakes=[MISTAKE | {"corrected": True}])
    finish(learner, 2, session_id="two")
    latest = learner.another("phone").write(
        "log_mistake", **MISTAKE | {"misconception": "inner  DERIVATIVE"}, session_id="three"
    )
    (found,) = learner.call("list_misconceptions")["misconceptions"]
    assert found["misconception"] == "Inner derivative"
    assert found["status"] == "open"
    assert found["came_back"] == 1
    assert found["seen"].startswith("in 2 of 3 sessions")
    assert [(row["client"], row["session_id"], row["corrected"]) for row in found["history"]] == [
        ("phone", "three", None),
        ("learner", "one", True),
    ]
    learner.write("review_card", card=latest["entry_id"], result="free")
    assert learner.call("list_misconceptions", status="open")["misconceptions"] == []
    learner.write("log_mistake", **MISTAKE, session_id="four")
    assert learner.call("start_session")["open_misconceptions"][0]["seen"].startswith("in 3 of 4 sessions")


def test_a_new_label_is_shown_the_labels_like_it(learner):
    learner.write("log_mistake", **MISTAKE)
    saved = learner.write("log_mistake", **MISTAKE | {"question": "Another", "misconception": "Inner derivatives"})
    assert saved["similar_misconceptions"] == ["Inner derivative"]
