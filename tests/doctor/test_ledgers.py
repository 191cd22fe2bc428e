"""What the doctor says of each ledger and of its copy in the real DeepTutor, and the commands that it names."""

import shutil
from contextlib import contextmanager

import pytest

from deeptutor_mcp.auth.administration import Administration
from tests.support.client import over_http
from tests.support.deeptutor import ENTRIES
from tests.support.ledger import delivered, rows, undelivered
from tests.support.relay import relay_to
from tests.support.service import wait_for
from tests.support.study import cards, fronts

pytestmark = pytest.mark.slow


@pytest.fixture
def studying(serve, signed_in, new_workspace, make_settings, state):
    """Runs a service on a state folder, and yields a client. The service stops once DeepTutor has everything."""
    workspace = new_workspace()

    @contextmanager
    def study(folder=state):
        administration = Administration(make_settings(DEEPTUTOR_MCP_STATE_DIR=folder))
        if administration.directory.client("phone") is None:
            administration.add("phone", workspace=workspace)
        service = serve(**signed_in, DEEPTUTOR_MCP_STATE_DIR=folder)
        with over_http(f"{service.base_url}/mcp", administration.rotate("phone")) as client:
            yield client
        delivered(folder)
        serve.stop()

    return study


def restore(backup, state):
    shutil.rmtree(state)
    shutil.copytree(backup, state)


def test_entries_that_a_restored_ledger_lacks_are_found_and_imported(
    studying, doctor, manage, signed_in, state, tmp_path
):
    with studying() as client:
        client.write("log_cards", subject="Words", cards=cards("kept", "deleted"))
    assert doctor(**signed_in)["copy"].startswith("ok")
    backup = shutil.copytree(state, tmp_path / "backup")
    with studying() as client:
        # The count of entries stays as it was.
        client.write("log_cards", subject="Words", cards=cards("later"))
        client.write("edit_card", subject="Words", card="deleted", delete=True)
    restore(backup, state)

    before = rows(state, "SELECT * FROM copy_state")
    found = doctor(**signed_in)["copy"]
    assert found.startswith("fail: DeepTutor holds 1 card(s) or mistake(s) of the owner (workspace ")
    assert "import-study" in found
    assert rows(state, "SELECT * FROM copy_state") == before

    assert manage("import-study", **signed_in).endswith("added 1 card(s) or mistake(s).")
    assert doctor(**signed_in)["copy"].startswith("ok")
    with studying() as client:
        assert sorted(fronts(client.call("list_cards")["cards"])) == ["deleted", "kept", "later"]
    assert manage("import-study", **signed_in).endswith("added 0 card(s) or mistake(s).")


def test_a_second_installation_is_named_until_its_work_is_imported(studying, doctor, manage, signed_in, tmp_path):
    with studying() as first:
        first.write("log_cards", subject="Words", cards=cards("first's"))
    with studying(tmp_path / "elsewhere") as second:
        second.write("log_cards", subject="Words", cards=cards("second's"))

    found = doctor(**signed_in)["copy"]
    assert found.startswith("fail: Another installation has saved study data of the owner")
    assert "point the second machine's apps at the first one's address" in found
    with studying() as first:
        wait_for(lambda: "Another installation" in first.call("start_session").get("notice", ""))
    assert doctor(**signed_in)["copy"] == found

    manage("import-study", **signed_in)
    assert doctor(**signed_in)["copy"].startswith("ok")
    with studying() as first:
        assert sorted(fronts(first.call("list_cards")["cards"])) == ["first's", "second's"]
        assert "Another installation" not in first.call("start_session").get("notice", "")


def test_a_failed_delivery_names_its_learner_and_can_be_retried(
    serve, signed_in, enrol, deeptutor, doctor, manage, state
):
    def refuse_entries(exchange):
        if exchange.path.endswith("/upsert"):
            return exchange.answer(b'{"detail": "No room"}', 400)
        return exchange.pass_on()

    key = enrol("ana")
    with relay_to(deeptutor.url) as relay:
        relay.behave = refuse_entries
        through = signed_in | {"DEEPTUTOR_BASE_URL": relay.url}
        with over_http(f"{serve(**through).base_url}/mcp", key) as client:
            client.write("log_cards", subject="Words", cards=cards("uno"))
        wait_for(lambda: undelivered(state) == ["failed"])

        found = doctor(**through)["writes"]
        assert found.startswith("fail: DeepTutor did not take 1 write(s) of ana. One is a log_cards from ana: ")
        assert "No room" in found
        listed = manage("writes").splitlines()[1].split()
        assert listed[3:7] == ["ana", "ana", "log_cards", "failed"]
        assert '"front": "uno"' in manage("writes", "show", listed[0])

        del relay.behave
        manage("writes", "retry", listed[0])
        delivered(state)
        assert enrol.api.get(ENTRIES)["total"] == 1
        assert doctor(**through)["writes"].startswith("ok")
        serve.stop()


def test_one_damaged_ledger_is_named_and_hides_no_other_finding(studying, doctor, signed_in, state):
    with studying() as client:
        client.write("log_cards", subject="Words", cards=cards("uno"))
    damaged = state / "learners/own.deeptutor/owner/default.workspace/ledger.sqlite3"
    damaged.parent.mkdir(exist_ok=True)
    damaged.write_bytes(b"not a database" * 100)
    assert "Nothing can be saved for the owner until" in doctor(**signed_in)["writes"]
    assert "copy" not in doctor.failures


def test_the_import_fails_with_the_cause_while_deeptutor_is_down(learner, manage):
    assert "did not finish for the owner" in manage("import-study", fails=True)
    assert "cannot be reached" in manage.remarks
