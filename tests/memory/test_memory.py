import json
import re

import httpx
import pytest

from tests.support.client import over_http

pytestmark = pytest.mark.uses_model


@pytest.fixture
def pupil(serve, owner, enrol, api):
    """A client for a new user, whose memory is empty."""
    key = enrol("pupil")
    with over_http(f"{serve(**owner).base_url}/mcp", key) as client:
        client.api = enrol.api
        yield client


def statuses(report):
    return {row["document"]: row["status"] for row in report["documents"]}


def test_a_fact_leads_back_to_its_conversation_question_or_note(pupil):
    assert pupil.call("get_memory_evidence") == {"documents": []}
    session_id = pupil.api.new_session("I keep mixing up sine and cosine.")
    entry = pupil.api.new_question(question="sin(0)?", user_answer="1", result="incorrect")
    notebook_id = pupil.api.new_notebook()
    record_id = pupil.api.new_record(notebook_id, output="Draw the unit circle.")

    report = pupil.write("update_deeptutor_memory")
    assert (report["status"], set(statuses(report).values())) == ("done", {"done"})
    assert all(row["facts_added"] for row in report["documents"])
    listed = pupil.call("get_memory_evidence")["documents"]
    assert {f"{row['layer']}/{row['key']}" for row in listed} == set(statuses(report))

    def first_citation(fact):
        return pupil.call("get_memory_evidence", fact=fact)["facts"][0]["cites"][0]

    chat = first_citation(f"about chat:{session_id}")
    assert (chat["session_id"], "sine and cosine" in chat["excerpt"]) == (session_id, True)
    quiz = first_citation(f"about quiz:None:{entry['question_id']}")
    assert (quiz["entry_id"], quiz["result"], "sin(0)?" in quiz["excerpt"]) == (str(entry["id"]), "incorrect", True)
    note = first_citation(f"about notebook:{record_id}")
    assert (note["notebook_id"], note["record_id"]) == (notebook_id, record_id)

    profile = pupil.call("get_deeptutor_memory_doc", layer="L3", key="profile")["content"]
    (line,) = (line for line in profile.splitlines() if "about chat" in line)
    assert first_citation(line)["facts"][0]["cites"][0]["session_id"] == session_id

    pupil.api.send("DELETE", f"/api/notebooks/{notebook_id}")
    assert first_citation(f"about notebook:{record_id}") == {"ref": f"notebook:{record_id}", "missing": True}
    assert pupil.error("get_memory_evidence", fact="xylophonist")["code"] == "NOT_FOUND"
    assert statuses(pupil.write("update_deeptutor_memory", document="L2/chat")) == {"L2/chat": "nothing_new"}


@pytest.mark.slow
@pytest.mark.versioned
def test_a_document_with_the_learners_own_lines_is_not_consolidated(pupil):
    pupil.api.new_session("Hello")
    pupil.api.new_question()
    typed = "# chat memory\n\n## Mine\n\n- I prefer examples first\n"
    pupil.api.send("PUT", "/api/memory/doc/L2/chat", json={"content": typed})
    error = pupil.error("update_deeptutor_memory", document="L2/chat", confirm=True)
    assert (error["code"], "I prefer examples first" in error["message"]) == ("HISTORY_WOULD_BE_LOST", True)
    report = pupil.write("update_deeptutor_memory")
    assert (report["status"], statuses(report)["L2/chat"], statuses(report)["L2/quiz"]) == (
        "partly_done",
        "not_started",
        "done",
    )
    assert pupil.api.get("/api/memory/doc/L2/chat")["content"] == typed


@pytest.mark.slow
def test_a_long_update_goes_on_and_is_reported_once(pupil, monkeypatch):
    pupil.api.new_session("Hello")
    with monkeypatch.context() as patch:
        patch.setattr("deeptutor_mcp.catalog.runner.WRAP_UP_SECONDS", 0)
        assert pupil.write("update_deeptutor_memory")["status"] == "running"
    assert statuses(pupil.write("update_deeptutor_memory"))["L2/chat"] == "done"


def test_a_failing_model_is_reported_and_costs_only_one_document(pupil, model):
    pupil.api.new_session("Hello")
    pupil.api.new_question()
    model.is_broken = True
    error = pupil.error("update_deeptutor_memory", confirm=True)
    assert "L2/chat: failed. DeepTutor's model failed" in error["message"]
    model.is_broken = False
    assert statuses(pupil.write("update_deeptutor_memory"))["L2/quiz"] == "done"


@pytest.mark.slow
@pytest.mark.versioned
def test_a_narrow_key_gets_no_fact_by_forgetting_and_no_source_by_tracing(pupil, manage):
    sessions = [pupil.write("finish_session", report=f"Report {n}", debrief="D", subject=f"S{n}") for n in "12"]
    pupil.write("update_deeptutor_memory")
    assert pupil.write("forget_session", session_id=sessions[0]["session_id"])["memory_facts"]
    manage("set", "pupil", "--tools", "study")
    forgotten = pupil.write("forget_session", session_id=sessions[1]["session_id"])
    assert (forgotten["memory_facts"], "may not read DeepTutor's memory" in forgotten["notice"]) == ([], True)

    refs = [f"{surface}:1" for surface in ("chat", "quiz", "notebook", "kb", "book", "partner", "cowriter")]
    marks = "".join(f"[^{number}]" for number in range(1, 8))
    notes = "".join(f"[^{number}]: {ref}\n" for number, ref in enumerate(refs, 1))
    content = f"# kb memory\n\n## Facts\n\n- Likes zebras {marks} <!--m_01HZK4ABCDEFGHJKMNPQRSTVWX-->\n\n---\n\n{notes}"
    pupil.api.send("PUT", "/api/memory/doc/L2/kb", json={"content": content})
    manage("set", "pupil", "--tools", "memory")
    cites = pupil.call("get_memory_evidence", fact="zebras")["facts"][0]["cites"]
    assert cites == [{"ref": ref, "notice": "This connection may not read the cited item."} for ref in refs]


@pytest.mark.slow
@pytest.mark.versioned
def test_a_chinese_learners_memory_is_updated_in_chinese(pupil, model):
    def is_prompted_in_chinese(**arguments):
        model.prompts.clear()
        pupil.api.new_session("Hello")
        pupil.write("update_deeptutor_memory", document="L2/chat", **arguments)
        return bool(re.search(r"[\u4e00-\u9fff]{4}", model.prompts[0]))

    assert not is_prompted_in_chinese()
    pupil.write("finish_session", report="复习", debrief="今天复习了链式法则，内层导数还不熟。")
    assert (is_prompted_in_chinese(), is_prompted_in_chinese(language="en")) == (True, False)


def test_a_failure_is_reported_although_its_event_has_scrolled_out(mocked, upstream):
    def stream(*events):
        return "".join(f"data: {json.dumps(each)}\n\n" for each in events)

    upstream.get("/api/memory/doc/L2/chat").respond(json={"content": ""})
    upstream.post("/api/memory/runs/start").respond(json={"id": "r", "status": "running"})
    upstream.get("/api/memory/runs/r").side_effect = [
        httpx.Response(200, json={"id": "r", "status": status}) for status in ("running", "done")
    ]
    upstream.get("/api/memory/runs/r/events").side_effect = [
        httpx.Response(200, text=stream({"seq": 0, "stage": "llm_io_end", "error": "refused"})),
        httpx.Response(200, text=stream({"seq": 2500, "stage": "done", "facts_added": 3})),
    ]
    error = mocked.error("update_deeptutor_memory", document="L2/chat", language="en", confirm=True)
    assert "model failed" in error["message"]


@pytest.mark.slow
def test_a_call_is_told_of_its_own_document_while_another_update_runs(pupil, monkeypatch):
    pupil.api.new_session("Hello")
    pupil.api.new_question()
    with monkeypatch.context() as patch:
        patch.setattr("deeptutor_mcp.catalog.runner.WRAP_UP_SECONDS", 0)
        assert pupil.write("update_deeptutor_memory", document="L2/chat")["status"] == "running"
    assert statuses(pupil.write("update_deeptutor_memory", document="L2/quiz")) == {"L2/quiz": "done"}
    assert statuses(pupil.write("update_deeptutor_memory", document="L2/chat")) == {"L2/chat": "done"}


@pytest.mark.slow
def test_an_outcome_that_nobody_collected_is_not_given_for_a_later_call(pupil, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("deeptutor_mcp.catalog.runner.WRAP_UP_SECONDS", 0)
        pupil.write("update_deeptutor_memory", document="L2/chat")
    pupil.write("update_deeptutor_memory", document="L2/quiz")
    pupil.api.new_session("Hello")
    monkeypatch.setattr("deeptutor_mcp.memory.consolidation.COLLECT_SECONDS", 0)
    assert statuses(pupil.write("update_deeptutor_memory", document="L2/chat")) == {"L2/chat": "done"}
