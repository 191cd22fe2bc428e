"""A learner leaves: their cards are exported, and their data is erased here and in the real DeepTutor."""

import json
import re
import shutil
import time

import pytest

from deeptutor_mcp.upstream.accounts import Account
from tests.support.anki import Anki
from tests.support.client import over_http
from tests.support.decks import PICTURE
from tests.support.deeptutor import share_installation, unique
from tests.support.ledger import delivered
from tests.support.material import imported
from tests.support.relay import relay_to
from tests.support.service import serving, status, wait_for
from tests.support.study import FINISH, cards, fronts

pytestmark = pytest.mark.slow

WITH_MEDIA = """col.media.write_data("a.png", bytes.fromhex(sent["picture"])); add("Basic", "<img src='a.png'>", "x")"""


def files_with(word, folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return [path for path in files if word in path.name or word.encode() in path.read_bytes()]


def leave_traces(learner, word):
    """Put the word into every kind of thing that a learner saves while studying."""
    subject = f"Subject {word}"
    learner.write("set_study_goal", subject=subject, goal=f"Goal {word}")
    learner.write("log_cards", subject=subject, cards=cards(f"card {word}"))
    learner.write("add_material", subject=subject, title=f"Title {word}", text=f"A document about {word}. " * 20)
    modules = [{"name": "Module", "knowledge_points": [{"name": f"Point {word}"}]}]
    learner.write("create_mastery_path", name=subject, goal="Pass", modules=modules)
    check = learner.write(
        "start_check", questions=[{"point": f"Point {word}", "question": f"Question {word}?", "answer": word}]
    )
    learner.write("answer_check", check_id=check["check_id"], answers=[{"question_id": "q1", "answer": word}])
    mistake = {"question": f"Mistake {word}", "learner_answer": word, "correct_answer": "b"}
    transcript = [{"role": "user", "content": f"I said {word}"}]
    finish = FINISH | {"subject": subject, "debrief": f"Debrief {word}"}
    learner.write("finish_session", **finish, mistakes=[mistake], transcript=transcript)
    # It is not clear which columns are the sides, so this table waits in the state folder.
    imported(learner, f"1,2,{word},4\n5,6,{word}7,8\n".encode(), "table.csv", subject=subject)
    assert learner.bare("search", query=word)["results"]


@pytest.fixture
def erase(manage, owner, deeptutor):
    def run(name, *flags, **options):
        return manage("learner", "remove", name, "--erase", *flags, **owner, DEEPTUTOR_HOME=deeptutor.home, **options)

    return run


@pytest.mark.versioned
def test_nothing_of_an_erased_learner_is_left_and_the_others_keep_everything(
    household, erase, api, state, deeptutor, manage
):
    ana = household.add(unique("ana"), "--tools", "all")
    ben = household.add(unique("ben"))
    word = unique("secret").replace("-", "")
    leave_traces(ana, word)
    ben.write("log_cards", subject="Words", cards=cards("uno"))
    delivered(state)
    shutil.copytree(state / "learners", state / "before-restore-1/learners")
    assert {path.relative_to(state).parts[0] for path in files_with(word, state)} >= {"learners", "index", "uploads"}
    assert files_with(word, deeptutor.home / "data/users")

    erase(ana.name, "--yes")
    assert "Earlier backups" in manage.remarks
    assert files_with(word, state) == []
    assert files_with(word, deeptutor.home / "data/users") == []
    assert status(household.http, ana.key) == 401
    assert ana.name not in [user["username"] for user in api.get("/api/auth/users")]
    assert ana.name not in household.run("list")
    assert fronts(ben.call("list_cards")["cards"]) == ["uno"]
    assert ben.bare("search", query="uno")["results"]
    assert household.add(ana.name).call("list_cards")["cards"] == []


@pytest.mark.versioned
def test_erasing_asks_first(household, erase):
    ana = household.add(unique("ana"))
    assert "Add --yes" in erase(ana.name, fails=True)
    erase(ana.name, stdin="n\n", terminal=True, fails=None)
    assert status(household.http, ana.key) == 200
    erase(ana.name, stdin="y\n", terminal=True)
    assert status(household.http, ana.key) == 401
    assert "There is no learner" in erase(ana.name, "--yes", fails=True)
    assert "There is no learner" in erase("owner", "--yes", fails=True)


@pytest.mark.versioned
def test_a_deeptutor_whose_folder_is_out_of_reach_is_named(household, manage, state):
    ana = household.add(unique("ana"))
    user_id = Account.read(state / f"accounts/{ana.name}.json").user_id
    household.run("remove", ana.name, "--erase", "--yes")
    assert f"Delete data/users/{user_id} there" in manage.remarks


@pytest.mark.versioned
def test_what_the_learner_left_as_an_earlier_user_is_erased_too(household, erase, api, state, deeptutor):
    ana = household.add(unique("ana"))
    word = unique("secret")
    ana.write("log_cards", subject="Words", cards=cards(word))
    delivered(state)
    api.send("DELETE", f"/api/auth/users/{ana.name}")
    household.run("add", ana.name, "--returning")
    erase(ana.name, "--yes")
    assert files_with(word, deeptutor.home / "data/users") == []


@pytest.mark.versioned
def test_another_person_who_has_the_user_name_now_is_not_erased(household, erase, api, manage):
    ana = household.add(unique("ana"))
    api.send("DELETE", f"/api/auth/users/{ana.name}")
    api.post("/api/auth/users", username=ana.name, password="another password", preset="standard")
    erase(ana.name, "--yes")
    assert "may be another person" in manage.remarks
    assert ana.name in [user["username"] for user in api.get("/api/auth/users")]


@pytest.mark.versioned
def test_nothing_is_erased_while_deeptutor_indexes_a_document_of_theirs(household, manage, owner, deeptutor, state):
    ana = household.add(unique("ana"))
    ana.write("add_material", subject="Words", title="Notes", text="Light becomes sugar in a leaf. " * 20)
    wait_for(lambda: ana.call("start_session")["documents_by_search_state"] == {"ready": 1}, 180)

    def still_indexing(exchange):
        if "indexing-run" in exchange.path:
            return exchange.answer(b'{"run": {"state": "running"}}', 200)
        return exchange.pass_on()

    with relay_to(deeptutor.url) as relay:
        relay.behave = still_indexing
        through = owner | {"DEEPTUTOR_BASE_URL": relay.url}
        assert "is indexing" in manage("learner", "remove", ana.name, "--erase", "--yes", fails=True, **through)
    assert files_with("Notes", state / "learners")
    household.run("remove", ana.name, "--erase", "--yes")
    assert files_with("Notes", state / "learners") == []


@pytest.mark.versioned
def test_cards_can_be_exported_before_and_after_a_plain_removal(household, manage, owner, tmp_path):
    ana = household.add(unique("ana"))
    ana.write("log_cards", subject="Words", cards=cards("uno"))
    manage("export", "before.csv", "--learner", ana.name, **owner)
    household.run("remove", ana.name)
    assert "give --learner" in manage("export", "after.csv", "--client", ana.name, fails=True, **owner)
    manage("export", "after.csv", "--learner", ana.name, **owner)
    for name in ("before.csv", "after.csv"):
        assert "uno" in (tmp_path / name).read_text()


@pytest.mark.versioned
def test_an_export_names_its_subject_and_those_that_it_leaves_out(household, manage, owner):
    ana = household.add(unique("ana"))
    ana.write("set_study_goal", subject="Empty", goal="Begin")
    ana.write("log_cards", subject="Music", cards=cards("do"))
    ana.write("log_cards", subject="Words", cards=cards("uno"))
    manage("export", "cards.csv", "--learner", ana.name, **owner)
    assert "of 'Words' to cards.csv" in manage.remarks
    assert "not in it: 'Music'." in manage.remarks


@pytest.mark.versioned
def test_the_doctor_names_whose_documents_it_counts_and_leaves_out_a_removed_learners(household, doctor, owner):
    ana = household.add(unique("ana"))
    ana.write("add_material", subject="Words", title="Notes", text="Light becomes sugar in a leaf. " * 20)
    assert ana.name in wait_for(lambda: doctor(**owner).get("documents"))
    household.run("remove", ana.name)
    assert "documents" not in doctor(**owner)


# This test is not `versioned`, since the embedded DeepTutor is always the pinned version.
@pytest.mark.exhaustive
def test_nothing_is_left_in_an_embedded_deeptutor(state, manage, model, deeptutor_python, tmp_path):
    share_installation(state, deeptutor_python)
    here = {"DEEPTUTOR_MCP_EMBEDDED": "true", "DEEPTUTOR_BASE_URL": ""}
    word = unique("secret").replace("-", "")
    manage("rotate", **here)
    with serving(state, DEEPTUTOR_MCP_RATE_LIMIT=0, **here) as service:
        url = f"{service.url}/mcp"
        manage("model", "--url", model.url, "--embedding", "scripted", **here)
        key = re.search(r"Key: +(\S+)", manage("learner", "add", "ana", "--tools", "all", **here))[1]
        user_id = json.loads((state / "accounts/ana.json").read_text())["user_id"]
        with over_http(url, key) as ana:
            ana.url = url
            leave_traces(ana, word)
            deck = Anki(tmp_path / "anki").package(WITH_MEDIA, picture=PICTURE.hex())
            imported(ana, deck, f"{word}.apkg", subject=f"Subject {word}")
            wait_for(lambda: ana.call("start_session")["documents_by_search_state"] == {"ready": 1}, 180)
            assert ana.bare("search", query=word)["results"]
        assert files_with(word, state / "deeptutor/home")
        manage("learner", "remove", "ana", "--erase", "--yes", **here)
        # The service and DeepTutor each look at every learner once in 10 s, and must write nothing back.
        time.sleep(12)
    assert "Traceback" not in service.output()
    (state / "deeptutor" / deeptutor_python.parents[1].name).unlink()
    assert files_with(word, state) == []
    assert [path for path in state.rglob("*") if user_id in path.name] == []
