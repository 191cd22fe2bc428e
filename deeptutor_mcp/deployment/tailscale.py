"""What Tailscale's own command says of this machine."""

import json
import subprocess
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from deeptutor_mcp.errors import SetupError

SUFFIX = ".ts.net"
ANSWER_SECONDS = 20


@dataclass(frozen=True)
class Device:
    name: str
    # None if the owner has turned expiry off.
    key_expires: datetime | None


def this_device() -> Device:
    status = _ask("status")
    own = status.get("Self") or {}
    if status.get("BackendState") != "Running":
        raise SetupError("Tailscale is not signed in on this machine. Run `sudo tailscale up`, and then this again.")
    if not (name := own.get("DNSName", "").removesuffix(".")):
        raise SetupError("Tailscale gives this machine no name. Turn on MagicDNS on the DNS page of its admin console.")
    return Device(name, datetime.fromisoformat(own["KeyExpiry"]) if own.get("KeyExpiry") else None)


def funnel_target(host: str) -> str | None:
    """Where requests from the internet go, if they are let in on port 443."""
    config, place = _ask("funnel", "status"), f"{host}:443"
    if not (config.get("AllowFunnel") or {}).get(place):
        return None
    handlers = ((config.get("Web") or {}).get(place) or {}).get("Handlers") or {}
    return str((handlers.get("/") or {}).get("Proxy", "nothing"))


def _ask(*command: str) -> dict[str, Any]:
    try:
        ran = subprocess.run(
            ["tailscale", *command, "--json"], capture_output=True, timeout=ANSWER_SECONDS, check=False
        )
        return dict(json.loads(ran.stdout) or {})
    except FileNotFoundError:
        raise SetupError(
            "Tailscale is not installed. Get it from tailscale.com, run `sudo tailscale up`, and then this again."
        ) from None
    except (OSError, ValueError, TypeError, subprocess.TimeoutExpired):
        raise SetupError(
            "Tailscale does not answer. Run `sudo systemctl start tailscaled`, and then this again."
        ) from None
