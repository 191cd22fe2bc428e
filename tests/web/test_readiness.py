import errno
import os
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from deeptutor_mcp.doctor.ledgers import check_writes
from deeptutor_mcp.state.learners import learners_with_a_ledger
from tests.support.ledger import begin_an_empty_ledger
from tests.support.service import bearer, call_of, wait_for

PRESENCE = "deeptutor_mcp.upstream.presence"


@pytest.fixture
def lines(caplog):
    return lambda: [record.message.split(" at ")[0] for record in caplog.records if record.name == PRESENCE]


def test_it_follows_deeptutor_and_logs_each_change_once(http, upstream, lines, monkeypatch):
    monkeypatch.setattr(f"{PRESENCE}.FRESH_SECONDS", 0)
    up, down = httpx.Response(200, json={"status": "ready"}), httpx.ConnectError("refused")
    faults = [
        down,
        httpx.ReadError("cut"),
        httpx.Response(503, json={"detail": "x"}),
        httpx.Response(200, text="<html>"),
    ]
    upstream.get("/health/ready").side_effect = [up, *faults, up, up]
    answers = [(answer.status_code, answer.json()) for answer in (http.get("/health/ready") for _ in range(7))]
    ready, away = (200, {"status": "ok"}), (503, {"status": "unavailable", "cause": "DeepTutor does not answer."})
    assert answers == [ready, *[away] * 4, ready, ready]
    assert lines() == ["DeepTutor does not answer", "DeepTutor answers again"]


def test_a_flood_costs_deeptutor_one_request(http, upstream, monkeypatch):
    monkeypatch.setattr(f"{PRESENCE}.FRESH_SECONDS", 600)
    route = upstream.get("/health/ready").respond(json={"status": "ready"})
    with ThreadPoolExecutor(16) as pool:
        assert set(pool.map(lambda _: http.get("/health/ready").status_code, range(200))) == {200}
    assert route.call_count == 1


def test_calls_notice_an_outage_too(http, key, upstream, lines):
    upstream.get("/api/courses").side_effect = [httpx.ConnectError("refused")] * 3 + [httpx.Response(200, json={})] * 2
    for _ in range(5):
        http.post("/mcp", json=call_of("list_courses"), headers=bearer(key))
    assert lines() == ["DeepTutor does not answer", "DeepTutor answers again"]


def test_so_does_an_idle_service(serve, lines, monkeypatch):
    monkeypatch.setattr(f"{PRESENCE}.QUIET_SECONDS", 0.05)
    serve()
    assert wait_for(lines) == ["DeepTutor does not answer"]


def test_the_real_deeptutor_is_ready(serve, deeptutor):
    assert serve(DEEPTUTOR_BASE_URL=deeptutor.url).get("/health/ready").status_code == 200


def test_a_flood_costs_the_disk_one_write_and_leaves_no_file(http, upstream, state, monkeypatch):
    upstream.get("/health/ready").respond(json={"status": "ready"})
    files_before = set(state.iterdir())
    synced = []
    monkeypatch.setattr("os.fsync", synced.append)
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: http.get("/health/ready").status_code, range(50))) == {200}
    assert len(synced) == 1
    assert set(state.iterdir()) == files_before


def test_a_quota_is_found_by_the_trial_write_and_its_end_too(http, upstream, monkeypatch):
    def over_quota(_):
        raise OSError(errno.EDQUOT, "over quota", "/private/path")

    upstream.get("/health/ready").respond(json={"status": "ready"})
    monkeypatch.setattr("deeptutor_mcp.web.health.SECONDS_AFTER_FAILURE", 0)
    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", over_quota)
        answer = http.get("/health/ready")
    assert answer.status_code == 503
    assert answer.json()["cause"] == f"Nothing can be saved in the state folder: {os.strerror(errno.EDQUOT)}."
    assert http.get("/health/ready").status_code == 200


def test_a_damaged_ledger_is_an_outage_until_it_is_moved_away(serve, key, upstream, state, make_settings):
    upstream.get("/health/ready").respond(json={"status": "ready"})
    begin_an_empty_ledger(state)
    (learner,) = learners_with_a_ledger(state)
    learner.ledger_path.write_bytes(b"no database" * 1000)
    http = serve()
    wait_for(lambda: http.get("/health/ready").status_code == 503)
    assert "study record is damaged" in http.get("/health/ready").json()["cause"]
    (finding,) = check_writes(make_settings())
    assert "/health/ready answers 503" in finding.fix
    learner.ledger_path.rename(state / "damaged")
    assert http.get("/health/ready").status_code == 200
