"""DeepTutor's chat and embedding models, through the routes of its own settings page."""

import hashlib
import json
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import urlsplit

from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.upstream.api import Api, if_offered
from deeptutor_mcp.upstream.bases import active_embedding, health_of, index_again

Service = Literal["llm", "embedding"]

WORDS: dict[Service, str] = {"llm": "chat", "embedding": "embedding"}
# Ours among the owner's other providers, which stay.
_PROFILE = "deeptutor-mcp"


@dataclass(frozen=True)
class Provider:
    # Without the endpoint's own part, as in http://127.0.0.1:11434/v1.
    url: str
    key: str = field(repr=False)


async def active_models(api: Api) -> dict[Service, str | None] | None:
    """Each service's model. None if this user may not see DeepTutor's settings."""
    settings = await if_offered(api.get("/api/settings/catalog"))
    if settings is None:
        return None
    return {service: _active_in(settings["catalog"]["services"][service]) for service in WORDS}


async def set_models(api: Api, provider: Provider, models: dict[Service, str]) -> int | None:
    """Has DeepTutor try each, and saves only if all work. Returns the embedding's dimension."""
    catalog = (await api.get("/api/settings/catalog"))["catalog"]
    dimension = None
    for service, name in models.items():
        profile = _profile_for(catalog["services"][service], service, provider, name)
        (model,), others = (
            profile["models"],
            [each for each in catalog["services"][service]["profiles"] if each["id"] != profile["id"]],
        )
        catalog["services"][service] |= {
            "active_profile_id": profile["id"],
            "active_model_id": model["id"],
            "profiles": [*others, profile],
        }
        events = await _try(api, service, catalog, provider)
        if service == "embedding":
            dimension = next(event["actual_dimension"] for event in events if "actual_dimension" in event)
            # It is the model's own size, and some services refuse to be told one.
            model |= {"dimension": str(dimension), "send_dimensions": False}
    await api.put("/api/settings/catalog", body={"catalog": catalog})
    return dimension


def is_ours(profile_id: str) -> bool:
    return profile_id.startswith(_PROFILE)


async def index_stale_bases(api: Api) -> list[str]:
    """The names of those that it has begun to index again: the broken ones, and those of a model that we had set."""
    model, names = await active_embedding(api), []
    for base in await api.get("/api/knowledge-bases") if model else ():
        statistics = base["statistics"]
        if statistics.get("rag_provider", "llamaindex") != "llamaindex" or not statistics.get("raw_documents"):
            continue
        health = await health_of(api, base)
        is_outdated = health.model and health.model != model and is_ours(health.model["profile_id"])
        if model and not health.is_busy and (is_outdated or not health.has_an_index):
            await index_again(api, base["name"], model)
            names.append(base["name"])
    return names


def _active_in(service: dict[str, Any]) -> str | None:
    profiles = (each for each in service["profiles"] if each["id"] == service["active_profile_id"])
    models = (model for each in profiles for model in each["models"] if model["id"] == service["active_model_id"])
    return next((model["model"] for model in models if model.get("model")), None)


def _profile_for(stored: dict[str, Any], service: Service, provider: Provider, name: str) -> dict[str, Any]:
    """An index is bound to its profile's id and to the very spelling of its address, so neither may change under it."""
    url = f"{provider.url}/embeddings" if service == "embedding" else provider.url
    profile_id = _PROFILE
    if service == "embedding":
        profile_id += "-" + hashlib.sha256(ascii([_one_spelling(url), name]).encode()).hexdigest()[:8]
        for each in (each for each in stored["profiles"] if is_ours(each["id"])):
            if (_one_spelling(each["base_url"]), [model["model"] for model in each["models"]]) == (
                _one_spelling(url),
                [name],
            ):
                profile_id, url = each["id"], each["base_url"]
    model = {"id": f"{_PROFILE}-{service}", "name": name, "model": name}
    about = {"id": profile_id, "name": "Set by deeptutor-mcp", "binding": "custom"}
    return about | {"base_url": url, "api_key": provider.key, "models": [model]}


def _one_spelling(url: str) -> tuple[object, ...]:
    parts = urlsplit(url)
    port = parts.port or (443 if parts.scheme == "https" else 80)
    return parts.scheme, "127.0.0.1" if parts.hostname == "localhost" else parts.hostname, port, parts.path.rstrip("/")


async def _try(api: Api, service: Service, catalog: dict[str, Any], provider: Provider) -> list[dict[str, Any]]:
    run = await api.ask("/api/settings/tests/{}/start", service, body={"catalog": catalog})
    stream = await api.get_text("/api/settings/tests/{}/{}/events", service, run["run_id"])
    events = [json.loads(line.removeprefix("data: ")) for line in stream.split("\n") if line.startswith("data: ")]
    last = events[-1] if events else {}
    if last.get("type") != "completed":
        # A service may quote the key that it refuses.
        reason = str(last.get("message", "no answer")).replace(provider.key or "\0", "(the key)")[:500]
        raise SetupError(f"Nothing was saved: the {WORDS[service]} model did not work at {provider.url}. {reason}")
    return events
