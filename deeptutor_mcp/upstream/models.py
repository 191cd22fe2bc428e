"""DeepTutor's chat and embedding models, through the routes of its own settings page."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal

from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.upstream.api import Api, if_offered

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
        model: dict[str, Any] = {"id": f"{_PROFILE}-{service}", "name": name, "model": name}
        catalog["services"][service] = _with_active(catalog["services"][service], service, provider, model)
        events = await _try(api, service, catalog, provider)
        if service == "embedding":
            dimension = next(event["actual_dimension"] for event in events if "actual_dimension" in event)
            # It is the model's own size, and some services refuse to be told one.
            model |= {"dimension": str(dimension), "send_dimensions": False}
    await api.put("/api/settings/catalog", body={"catalog": catalog})
    return dimension


def _active_in(service: dict[str, Any]) -> str | None:
    profiles = (each for each in service["profiles"] if each["id"] == service["active_profile_id"])
    models = (model for each in profiles for model in each["models"] if model["id"] == service["active_model_id"])
    return next((model["model"] for model in models if model.get("model")), None)


def _with_active(stored: dict[str, Any], service: Service, provider: Provider, model: dict[str, Any]) -> dict[str, Any]:
    profile = {
        "id": _PROFILE,
        "name": "Set by deeptutor-mcp",
        "binding": "custom",
        "base_url": f"{provider.url}/embeddings" if service == "embedding" else provider.url,
        "api_key": provider.key,
        "models": [model],
    }
    others = [each for each in stored["profiles"] if each["id"] != _PROFILE]
    return stored | {"active_profile_id": _PROFILE, "active_model_id": model["id"], "profiles": [*others, profile]}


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
