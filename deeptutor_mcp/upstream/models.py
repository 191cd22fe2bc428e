"""DeepTutor's chat and embedding models, and the indexes of knowledge bases ("bases"), which depend on the latter.

In DeepTutor's settings, a service is chat (`llm`) or `embedding`, and a profile is a provider's address, key and
models.
"""

import hashlib
import json
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import urlsplit

from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.settings.values import is_on_loopback
from deeptutor_mcp.upstream.api import Api, if_offered

Service = Literal["llm", "embedding"]

WORDS: dict[Service, str] = {"llm": "chat", "embedding": "embedding"}
# The id of the provider profile that we add. The owner's other profiles stay.
_PROFILE = "deeptutor-mcp"
# DeepTutor's test accepts an embedding model with no key, but its indexing does not. For this key it sends none.
_NO_KEY = "sk-no-key-required"

# Passages in one request to a model on DeepTutor's own machine. DeepTutor waits 60 s for a request. The default model
# takes 0.9 s a passage on a PC, so DeepTutor's usual ten would leave a Raspberry Pi no time to spare.
LOCAL_BATCH_SIZE = 2

Row = dict[str, Any]
# An embedding model, named by its `profile_id` and `model_id`.
Selection = dict[str, str]

_FAILED_RUN_STATES = ("partial", "failed", "cancelled", "interrupted")


@dataclass(frozen=True)
class ModelProvider:
    # Without the endpoint's own part, as in http://127.0.0.1:11434/v1.
    url: str
    key: str = field(repr=False)


async def active_models(api: Api) -> dict[Service, str | None] | None:
    """The name of the model that each service uses. None if this user may not see DeepTutor's settings."""
    settings = await if_offered(api.get("/api/settings/catalog"))
    if settings is None:
        return None
    return {service: _active_in(settings["catalog"]["services"][service]) for service in WORDS}


async def set_models(api: Api, provider: ModelProvider, models: dict[Service, str]) -> int | None:
    """Set the models, if DeepTutor's test of each succeeds. Return the embedding model's dimension."""
    catalog = (await api.get("/api/settings/catalog"))["catalog"]
    dimension = None
    # `stored` and `model` are parts of `catalog`, which is changed in place and saved once all tests have passed.
    for service, name in models.items():
        stored = catalog["services"][service]
        profile = _profile_for(stored, service, provider, name)
        model = profile["models"][0]
        others = [each for each in stored["profiles"] if each["id"] != profile["id"]]
        stored |= {"active_profile_id": profile["id"], "active_model_id": model["id"], "profiles": [*others, profile]}
        events = await _test_model(api, service, catalog, provider)
        if service == "embedding":
            dimension = next(event["actual_dimension"] for event in events if "actual_dimension" in event)
            # Requests need not name the model's default dimension, and some providers refuse those that do.
            model |= {"dimension": str(dimension), "send_dimensions": False}
    await api.put("/api/settings/catalog", body={"catalog": catalog})
    return dimension


def is_ours(profile_id: str) -> bool:
    return profile_id.startswith(_PROFILE)


async def stale_bases(api: Api, model: Selection) -> list[str]:
    """Name the bases that have no index, or one from a model that we set before `model`."""
    names = []
    for base in await api.get("/api/knowledge-bases"):
        statistics = base["statistics"]
        if statistics.get("rag_provider", "llamaindex") != "llamaindex" or not statistics.get("raw_documents"):
            continue
        health = await health_of(api, base)
        is_outdated = health.model and health.model != model and is_ours(health.model["profile_id"])
        if not health.is_busy and (is_outdated or not health.has_an_index):
            names.append(base["name"])
    return names


def _active_in(service: dict[str, Any]) -> str | None:
    profiles = (each for each in service["profiles"] if each["id"] == service["active_profile_id"])
    models = (model for each in profiles for model in each["models"] if model["id"] == service["active_model_id"])
    return next((model["model"] for model in models if model.get("model")), None)


def _profile_for(stored: dict[str, Any], service: Service, provider: ModelProvider, name: str) -> dict[str, Any]:
    """Our profile for the model.

    An index is bound to its profile's id and to the exact spelling of its address. So if we have already stored a
    profile for the same embedding model, its id and address are kept.
    """
    url = f"{provider.url}/embeddings" if service == "embedding" else provider.url
    profile_id = _PROFILE
    if service == "embedding":
        profile_id += "-" + hashlib.sha256(ascii([_normalized(url), name]).encode()).hexdigest()[:8]
        for profile in stored["profiles"]:
            if (
                is_ours(profile["id"])
                and _normalized(profile["base_url"]) == _normalized(url)
                and [model["model"] for model in profile["models"]] == [name]
            ):
                profile_id = profile["id"]
                url = profile["base_url"]
    model = {"id": f"{_PROFILE}-{service}", "name": name, "model": name}
    about = {"id": profile_id, "name": "Set by deeptutor-mcp", "binding": "custom"}
    ours: Row = about | {"base_url": url, "api_key": provider.key, "models": [model]}
    if service == "embedding" and not provider.key:
        ours["api_key"] = _NO_KEY
    if service == "embedding" and is_on_loopback(url):
        ours["batch_size"] = LOCAL_BATCH_SIZE
    return ours


def _normalized(url: str) -> tuple[object, ...]:
    """The URL's parts in a form that is the same for every spelling of one address."""
    parts = urlsplit(url)
    host = "127.0.0.1" if parts.hostname == "localhost" else parts.hostname
    port = parts.port or (443 if parts.scheme == "https" else 80)
    return parts.scheme, host, port, parts.path.rstrip("/")


async def _test_model(
    api: Api, service: Service, catalog: dict[str, Any], provider: ModelProvider
) -> list[dict[str, Any]]:
    """Run DeepTutor's test of the unsaved settings, and return the test's events. It raises if the test fails."""
    run = await api.ask("/api/settings/tests/{}/start", service, body={"catalog": catalog})
    stream = await api.get_text("/api/settings/tests/{}/{}/events", service, run["run_id"])
    events = [json.loads(line.removeprefix("data: ")) for line in stream.split("\n") if line.startswith("data: ")]
    last = events[-1] if events else {}
    if last.get("type") != "completed":
        # A provider may quote the key that it refuses. "\0" matches nothing, for when there is no key.
        reason = str(last.get("message", "no answer")).replace(provider.key or "\0", "(the key)")[:500]
        raise SetupError(f"Nothing was saved: the {WORDS[service]} model did not work at {provider.url}. {reason}")
    return events


@dataclass(frozen=True)
class Health:
    """The state of a knowledge base's index."""

    is_busy: bool
    # This text changes while indexing advances. DeepTutor 1.6.11 has no other way to tell work from a hang.
    sign_of_progress: str
    # DeepTutor reports an indexing run in progress. `is_busy` can also come from a status that is out of date.
    is_surely_working: bool
    # Why the last indexing failed. Empty if it ended well.
    fault: str
    has_an_index: bool
    model: Selection | None


async def active_embedding(api: Api) -> Selection | None:
    """The embedding model in use, or None. It is read from a route that is open to any user."""
    options = await if_offered(api.get("/api/knowledge-bases/rag-pipelines/model-options", kinds="embedding"))
    if not options:
        return None
    active: Selection = options["embedding"]["active"]
    for option in options["embedding"]["options"]:
        # `active` holds only ids. It is a real choice if an option with those ids names a model.
        if option["model"] and active.items() <= option.items():
            return active
    return None


async def health_of(api: Api, base: Row) -> Health:
    """The state of a knowledge base's index. `base` is the base's row in DeepTutor's listing."""
    reply = await if_offered(api.get("/api/knowledge-bases/{}/indexing-run", base["name"])) or {}
    run_state = (reply.get("run") or {}).get("state")
    statistics = base.get("statistics") or {}
    metadata = base.get("metadata") or {}
    progress = base.get("progress") or {}
    has_an_index = (
        bool(statistics.get("rag_initialized"))
        and metadata.get("embedding_status", "ready") in ("ready", "legacy")
        and not statistics.get("needs_reindex")
    )
    fault = ""
    if run_state in _FAILED_RUN_STATES or base["status"] == "error" or not has_an_index:
        reported = progress.get("error") or (base["status"] == "error" and progress.get("message"))
        fault = str(reported or f"Its last indexing ended as: {run_state or base['status']}.")
    is_listed_as_busy = base["status"] in ("initializing", "processing") and run_state != "interrupted"
    return Health(
        is_busy=run_state == "running" or is_listed_as_busy,
        sign_of_progress=json.dumps(progress, sort_keys=True)[:500],
        is_surely_working=run_state == "running",
        fault=fault,
        has_an_index=has_an_index,
        model=metadata.get("embedding_selection"),
    )


async def index_again(api: Api, name: str, model: Selection) -> None:
    """Have DeepTutor rebuild a base's index. Naming the model makes it rebuild even one that it thinks is whole."""
    await api.post_form("/api/knowledge-bases/{}/reindex", name, form={"embedding_model": json.dumps(model)})
