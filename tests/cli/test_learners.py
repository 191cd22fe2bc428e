"""A household: making learners, giving them a subject, and seeing who is behind."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from deeptutor_mcp.upstream.accounts import Account
from tests.support.anki import Anki
from tests.support.decks import PICTURE
from tests.support.deeptutor import unique
from tests.support.library import pdf_of
from tests.support.material import imported, linked
from tests.support.relay import Exchange, relay_to
from tests.support.service import path_of, status
from tests.support.study import FINISH, MISTAKE, cards

EXPLANATION = "A limit is the value that a function comes ever closer to near a point."
OUTLINE = [
    {
        "name": "Analysis",
        "knowledge_points": [{"name": "Limits"}, {"name": "Derivatives", "prerequisite_refs": ["Limits"]}],
    }
]


def prepare(teacher):
    subject, deadline = teacher.subject, str(datetime.now(UTC).date() + timedelta(20))
    path = teacher.write("create_mastery_path", name=subject, goal="Pass", modules=OUTLINE)
    teacher.write("set_study_goal", subject=subject, goal="Pass", deadline=deadline, rules=["private rule"])
    teacher.write("log_cards", subject=subject, cards=cards("uno", "dos"))
    results = [{"card": "uno", "result": "free"}]
    teacher.write("finish_session", **FINISH | {"subject": subject}, mistakes=[MISTAKE], card_results=results)
    return path


def master_a_concept(learner):
    check = learner.write(
        "start_check", questions=[{"point": "Limits", "question": "Explain limits.", "answer": "Near"}]
    )
    answer = {"question_id": "q1", "answer": f"{EXPLANATION} {learner.name}", "judged": "correct"}
    learner.write("answer_check", check_id=check["check_id"], answers=[answer])
    return learner.write("answer_check", check_id=check["check_id"])["results"][0]["after"]["assessed_mastered"]


@pytest.mark.slow
@pytest.mark.versioned
def test_a_subject_is_given_without_the_owners_results_and_again_without_doubles(household, deeptutor, tmp_path, state):
    teacher, subject, path = household, household.subject, prepare(household)
    program = (
        """col.media.write_data("a.png", bytes.fromhex(sent["picture"])); add("Basic", "<img src='a.png'>", "red")"""
    )
    imported(teacher, Anki(tmp_path / "anki").package(program, picture=PICTURE.hex()), "a.apkg", subject=subject)
    imported(teacher, pdf_of(deeptutor.python, "Squeeze theorem."), "notes.pdf", subject=subject)
    ana, ben = (teacher.add(unique(name)) for name in ("ana", "ben"))
    said = teacher.run("assign", subject, ana.name)
    assert said == f"{ana.name}: 1 outline added, 1 goal set, 3 cards added, 1 document added."
    briefing = ana.call("start_session")
    assert (briefing["subject"], briefing["goal"]["goal"], briefing["due"]["new_cards"]) == (subject, "Pass", 3)
    assert [briefing[each] for each in ("recent_debriefs", "open_misconceptions", "learner_rules")] == [[], [], []]
    assert ana.bare("search", query="squeeze")["results"][0]["title"] == "notes, page 1"
    assert len(list(state.glob("learners/*/*/*/media/*"))) == 2
    assert (ben.call("list_cards", subject=subject)["total"], subject in linked(ana, ana.page).text) == (0, True)

    assert master_a_concept(ana)
    ana.write("review_card", card="uno", result="missed")
    ana.write("edit_card", card="dos", back="my own words")
    teacher.write("edit_card", card="uno", back="one", subject=subject)
    longer = [OUTLINE[0], {"name": "More", "knowledge_points": [{"name": "Integrals"}]}]
    revision = teacher.call("get_mastery_path", path_id=path["path_id"])["path_revision"]
    teacher.write("replace_mastery_outline", path_id=path["path_id"], expected_revision=revision, modules=longer)
    assert teacher.run("assign", subject, "--all").split("\n")[0] == f"{ana.name}: 1 outline updated, 1 card updated."
    assert teacher.run("assign", subject, ana.name, ben.name).count("nothing new") == 2
    kept = {each["front"]: (each["back"], each["status"]) for each in ana.call("list_cards")["cards"]}
    assert kept == {"uno": ("one", "shaky"), "dos": ("my own words", "new"), "[picture]": ("red", "new")}
    assert ana.call("get_progress")["readiness"]["counts"] == {"assessed": 1, "observed": 0, "weak": 0, "untouched": 2}

    listed = {each["learner"]: each["subjects"][0] for each in json.loads(teacher.run("list", "--json"))}
    first = listed[ana.name]
    second = listed[ben.name]
    progress = ana.call("get_progress")
    assert (first["pace"], first["last_study_day"], second["last_study_day"]) == (
        progress["pace"],
        ana.call("start_session")["today"],
        None,
    )
    assert re.search(f"{ben.name} +{subject} +never +0 +3 ", teacher.run("list"))


@pytest.mark.slow
@pytest.mark.versioned
def test_an_outline_that_drops_a_learners_results_is_held_back_and_the_rest_is_given(household):
    path_id = prepare(household)["path_id"]
    ana = household.add(unique("ana"))
    household.run("assign", household.subject, ana.name)
    assert master_a_concept(ana)
    revision = household.call("get_mastery_path", path_id=path_id)["path_revision"]
    shorter = [{"name": "Analysis", "knowledge_points": [{"name": "Derivatives"}]}]
    household.write("replace_mastery_outline", path_id=path_id, expected_revision=revision, modules=shorter)
    household.write("log_cards", subject=household.subject, cards=cards("tres"))

    said = household.run("assign", household.subject, ana.name)
    assert said.startswith(f"{ana.name}: 1 card added. The outline ")
    assert said.endswith("stays as it is. They have results on a topic that yours has dropped.")
    assert ana.call("get_progress")["readiness"]["counts"]["assessed"] == 1


@pytest.mark.slow
@pytest.mark.versioned
def test_removing_shuts_out_and_keeps_the_data(household, api, state):
    ana = household.add(unique("ana"))
    ana.write("log_cards", subject="Words", cards=cards("uno"))
    user_id = next(each["id"] for each in api.get("/api/auth/users") if each["username"] == ana.name)
    assert api.get(f"/api/multi-user/users/{user_id}/grants")["grant"]["models"]["llm"][0]["model_ids"] == ["m"]
    assert household.run("add", ana.name) == ""
    household.run("remove", ana.name)
    assert (status(household.http, ana.key), linked(ana, ana.page).status_code) == (401, 404)
    assert api.get(f"/api/multi-user/users/{user_id}/grants")["grant"]["models"]["llm"] == []
    assert f"{ana.name} (removed)" in household.run("list")
    assert "has somebody's data under it" in household.run("add", ana.name, fails=True)
    (card,) = household.add(ana.name, "--returning").call("list_cards")["cards"]
    assert card["front"] == "uno"
    assert Account.read(state / f"accounts/{ana.name}.json").password not in household.run("list", "--json")


@pytest.mark.slow
def test_a_removed_learner_is_assigned_nothing_and_is_shown_as_removed(household, manage):
    household.write("log_cards", subject=household.subject, cards=cards("uno"))
    ana = household.add(unique("ana"))
    household.run("remove", ana.name)
    assert f"{ana.name} is removed" in household.run("assign", household.subject, ana.name, fails=True)
    assert household.run("show", ana.name) == f"{ana.name} has no subject yet."
    assert f"{ana.name} is removed" in manage.remarks


@pytest.mark.slow
def test_no_other_way_gives_a_new_key_an_earlier_learners_data(household, manage, api):
    name = unique("pupil")
    household.add(name).write("log_cards", subject="Words", cards=cards("uno"))
    manage("revoke", name)
    assert "--returning" in household.run("add", name, fails=True)
    assert f"learner add {name} --returning" in household.run("add", name.upper(), "--returning", fails=True)
    manage("account", "remove", name)
    assert "--returning" in household.run("add", name, fails=True)
    api.send("DELETE", f"/api/auth/users/{name}")
    assert "has somebody's data under it" in household.run("add", name, fails=True)


@pytest.mark.slow
def test_adding_twice_gives_no_second_key_even_if_the_first_is_unused(manage, owner):
    name = unique("pupil")
    assert "Key:" in manage("learner", "add", name, **owner)
    assert manage("learner", "add", name, **owner) == ""
    assert "is set up already" in manage.remarks


def test_a_mistyped_returning_learner_is_not_made(manage, signed_in):
    assert "There was no learner" in manage("learner", "add", "pupil9", "--returning", fails=True, **signed_in)


def test_adding_goes_on_after_a_lost_reply_and_says_what_stands_in_its_way(manage, owner, deeptutor, api, enrol):
    name = unique("ana")
    with relay_to(deeptutor.url) as relay:
        through = owner | {"DEEPTUTOR_BASE_URL": relay.url}

        def fail_at_the_model(exchange):
            return exchange.answer(b"{}", 500) if "grants" in exchange.path else exchange.pass_on()

        def with_sign_in_off(exchange):
            return exchange.answer(b'{"enabled": false}', 200) if "auth/status" in exchange.path else exchange.pass_on()

        relay.behave = with_sign_in_off
        assert re.search("sign-in is off.*auth.json", manage("learner", "add", name, fails=True, **through))
        relay.behave = fail_at_the_model
        assert re.search("DeepTutor", manage("learner", "add", name, fails=True, **through))
        assert "did not finish" in manage("add", "phone", "--account", name, fails=True)
        relay.behave = Exchange.pass_on
        assert "Key:" in manage("learner", "add", name, **through)
    assert re.search("has a user .* already", manage("learner", "add", api.new_user()[0], fails=True, **owner))
    assert re.search("is taken", manage("learner", "add", "owner", fails=True, **owner))
    assert re.search("Nothing", manage("learner", "assign", "Nothing", name, fails=True, **owner))


@pytest.mark.exhaustive
@pytest.mark.timeout(900)
def test_thirty_learners_each_master_a_concept_and_nothing_crosses(household):
    prepare(household)
    learners = [household.add(unique(f"pupil{number}")) for number in range(30)]
    assert household.run("assign", household.subject, "--all").count("2 cards added") == 30

    def study(learner):
        learner.write("log_cards", cards=cards(f"secret of {learner.name}"))
        return master_a_concept(learner)

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(study, learners)) == [True] * 30
    for client in (*learners, household):
        seen = json.dumps(
            [client.call(tool, subject=household.subject) for tool in ("list_cards", "get_study_history")]
        )
        assert (
            [each.name for each in learners if each.name in seen] == [client.name]
            if client in learners
            else "secret of" not in seen
        )
    assert household.call("get_progress", subject=household.subject)["readiness"]["counts"]["assessed"] == 0


@pytest.mark.slow
def test_a_name_in_any_script_works_and_stdio_must_be_asked_for_as_the_owner(household, manage):
    for name in (unique("Zoë"), unique("小明")):
        assert household.add(name).call("get_due_cards")["cards"] == []
    assert "--as-owner" in manage("connect", "codex", "--stdio", fails=True)
    assert "deeptutor_mcp" in manage("connect", "codex", "--stdio", "--as-owner")


def test_a_new_learner_has_the_study_tools_unless_told_otherwise(manage, signed_in):
    usual = unique("ana")
    other = unique("ben")
    manage("learner", "add", usual, **signed_in)
    manage("learner", "add", other, "--tools", "all", **signed_in)
    tools = {client["name"]: client["tools"] for client in json.loads(manage("list", "--json"))}
    assert tools == {usual: ["study"], other: ["all"]}


@pytest.mark.slow
def test_without_a_public_address_a_learner_is_not_sent_to_chatgpt(household, manage):
    household.add(unique("ana"))
    assert "this machine only" in manage.remarks
    assert "custom server" not in manage.remarks


def test_a_learners_search_results_do_not_link_to_this_machine(household):
    ana = household.add(unique("ana"))
    ana.write("log_cards", subject="Words", cards=cards("uno"))
    (found,) = ana.bare("search", query="uno")["results"]
    assert found["url"] == ""
    assert ana.bare("fetch", id=found["id"])["url"] == ""


@pytest.mark.slow
def test_a_new_learner_gets_a_qr_code_for_each_of_their_pages(household, monkeypatch):
    drawn = []
    monkeypatch.setattr("deeptutor_mcp.cli.learners.show_qr_code", drawn.append)
    ana = household.add(unique("ana"))
    assert drawn == [ana.page, ana.review_page]


@pytest.mark.slow
def test_a_learners_review_link_opens_their_own_cards_until_they_are_removed(household):
    (owners_card,) = household.write("log_cards", subject=household.subject, cards=cards("private"))["added"]
    ana = household.add(unique("ana"))
    ana.write("log_cards", cards=cards("uno"))

    def from_the_page(tool, **arguments):
        return household.http.post(path_of(ana.review_page), json={"name": tool, "arguments": arguments})

    assert ana.call("show_cards")["page_url"] == ana.review_page
    shown = from_the_page("get_due_cards", all_subjects=True).json()["result"]["cards"]
    assert [card["front"] for card in shown] == ["uno"]
    elsewhere = from_the_page("review_card", card=owners_card["id"], result="free", confirm=True)
    assert elsewhere.json()["error"]["code"] == "NOT_FOUND"
    household.run("remove", ana.name)
    assert from_the_page("get_due_cards").status_code == 404
