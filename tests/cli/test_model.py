"""The model command, against the real DeepTutor. Each test puts the shared one's settings back."""

import json

import pytest
from starlette.responses import JSONResponse

from tests.support.model import DIMENSIONS, ScriptedModel
from tests.support.service import FAKE_DEEPTUTOR, in_thread, wait_for

KEY = "sk-only-a-test-0123456789"


@pytest.fixture
def catalog(api, deeptutor):
    path = deeptutor.home / "data/user/settings/model_catalog.json"
    api.get("/api/settings/catalog")
    before = json.loads(path.read_text())
    yield lambda: json.loads(path.read_text())["services"]
    api.send("PUT", "/api/settings/catalog", json={"catalog": before})


@pytest.fixture
def provider():
    """A second model service, which wants KEY or, if `key` is None, nothing."""
    scripted = ScriptedModel()
    scripted.key = KEY

    async def app(scope, receive, send):
        if scope["type"] == "http":
            sent = dict(scope["headers"]).get(b"authorization", b"").decode()
            refusal = JSONResponse({"error": {"message": f"Incorrect API key: {sent}"}}, 401)
            await (scripted.app if not scripted.key or sent == f"Bearer {KEY}" else refusal)(scope, receive, send)

    with in_thread(app) as scripted.url:
        yield scripted


@pytest.mark.slow
@pytest.mark.versioned
def test_both_models_work_at_once_and_the_owners_others_stay(manage, catalog, provider, owner, in_memory, doctor):
    flags = ("--url", f"{provider.url}/v1/chat/completions", "--chat", "talker", "--embedding", "向量")
    manage("model", *flags, "--key-stdin", stdin=f"{KEY}\r\n", **owner)
    assert f"{DIMENSIONS} dimensions" in manage.remarks
    assert KEY not in manage.remarks
    for service in ("llm", "embedding"):
        assert [profile["api_key"] for profile in catalog()[service]["profiles"]] == ["k", KEY]
    assert catalog()["embedding"]["profiles"][1]["models"][0]["dimension"] == str(DIMENSIONS)
    assert doctor(**owner)["models"].startswith("ok: Chat: talker. Embedding: 向量.")
    with in_memory(**owner, DEEPTUTOR_MCP_ALLOW_TURNS="true") as client:
        client.call("send_message_to_deeptutor", capability="chat", message="telltale", direct_dt_conversation=True)
    # The turn and its title.
    wait_for(lambda: sum("telltale" in prompt for prompt in provider.prompts) >= 2)


@pytest.mark.slow
def test_it_asks_and_takes_a_bare_address_with_no_key_as_for_ollama(manage, catalog, provider, owner, monkeypatch):
    provider.key, chat = None, catalog()["llm"]
    monkeypatch.setattr("getpass.getpass", lambda _: "")
    manage("model", stdin=f" {provider.url}/\n\nnomic-embed-text\n", terminal=True, **owner)
    assert catalog()["embedding"]["profiles"][1]["base_url"] == f"{provider.url}/v1/embeddings"
    # With an empty key, DeepTutor 1.6.11 would refuse to index, and so would later versions for a remote service.
    assert catalog()["embedding"]["profiles"][1]["api_key"] == "sk-no-key-required"
    assert catalog()["llm"] == chat


def test_nothing_is_saved_unless_everything_works(manage, catalog, provider, owner):
    before, both = catalog(), ("--chat", "talker", "--embedding", "vectors", "--key-stdin")
    refusal = manage("model", "--url", provider.url, *both, stdin=f"{KEY}-wrong", fails=True, **owner)
    assert ("the chat model did not work" in refusal, KEY in refusal) == (True, False)
    del provider.app.router.routes[1]
    assert "the embedding model did not work" in manage(
        "model", "--url", provider.url, *both, stdin=KEY, fails=True, **owner
    )
    assert catalog() == before


@pytest.mark.exhaustive
@pytest.mark.versioned
@pytest.mark.uses_model
def test_the_doctor_names_a_base_that_a_changed_model_cannot_search(api, catalog, science, owner, doctor):
    assert doctor(**owner)["models"].startswith("ok")
    changed = api.get("/api/settings/catalog")["catalog"]
    changed["services"]["embedding"]["profiles"][0]["models"][0]["model"] = "another"
    api.send("PUT", "/api/settings/catalog", json={"catalog": changed})
    found = doctor(**owner)["models"]
    assert (found.startswith("note: Search by meaning does not work in"), science in found) == (True, True)


@pytest.mark.slow
def test_bad_input(manage, owner, enrol, tmp_path):
    for flags, cause in [
        ((), "Give --url"),
        (("--url", FAKE_DEEPTUTOR), "Give --chat"),
        (("--url", f"{FAKE_DEEPTUTOR}/v1?key=x", "--chat", "c"), "no key or query"),
        (("--url", FAKE_DEEPTUTOR, "--chat", "c" * 201), "1 to 200"),
        (("--url", FAKE_DEEPTUTOR, "--chat", "c", "--key-stdin"), "is empty"),
        (("--url", FAKE_DEEPTUTOR, "--chat", "c"), "nothing answers at"),
    ]:
        assert cause in manage("model", *flags, fails=True, **owner)
    assert "No DeepTutor answers" in manage("model", fails=True)
    enrol("pupil")
    assert "administrator" in manage(
        "model", fails=True, DEEPTUTOR_BASE_URL=owner["DEEPTUTOR_BASE_URL"], DEEPTUTOR_TOKEN=enrol.api.token
    )


@pytest.mark.slow
def test_a_model_on_this_machine_gets_small_batches_and_the_owners_bases_are_waited_for(
    manage, catalog, provider, owner, api
):
    provider.key = None
    manage("model", "--url", provider.url, "--embedding", "one", **owner)
    names = ["Long one", "Long two"]
    text = "".join(f"Sentence number {number} is about granite. " for number in range(600))

    def bases():
        return [each for each in api.get("/api/knowledge-bases") if each["name"] in names]

    try:
        for name in names:
            api.send("POST", "/api/knowledge-bases", data={"name": name}, files={"files": ("a.md", text)})
        wait_for(lambda: [each["status"] for each in bases()] == ["ready"] * 2, 120)
        assert max(provider.batch_sizes) == 2
        manage("model", "--url", provider.url, "--embedding", "two", **owner)
        assert [each["metadata"]["embedding_model"] for each in bases()] == ["two"] * 2
        assert [each["status"] for each in bases()] == ["ready"] * 2
    finally:
        for name in names:
            api.send("DELETE", f"/api/knowledge-bases/{name}")


@pytest.mark.slow
def test_another_spelling_of_an_address_changes_nothing_and_another_model_leaves_the_first(
    manage, catalog, provider, owner
):
    provider.key = None
    for url in (provider.url, provider.url.replace("127.0.0.1", "LOCALHOST") + "/v1/"):
        manage("model", "--url", url, "--embedding", "one", **owner)
    first = catalog()["embedding"]["profiles"][1:]
    assert [each["base_url"] for each in first] == [f"{provider.url}/v1/embeddings"]
    manage("model", "--url", provider.url, "--embedding", "two", **owner)
    assert catalog()["embedding"]["profiles"][1:-1] == first
