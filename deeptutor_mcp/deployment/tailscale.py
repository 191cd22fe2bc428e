"""What Tailscale's own command says of this machine. A funnel is Tailscale's way to open a port to the internet."""

import json
import subprocess
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from deeptutor_mcp.errors import SetupError, shown
from deeptutor_mcp.program import MANAGE

SUFFIX = ".ts.net"
ANSWER_SECONDS = 20
HOW_TO_MOVE_ROUTES = (
    "Take each off port 443 with `sudo tailscale serve --https=443 --set-path=PATH off` (for TCP, `--tcp=443 off`), "
    "and serve it on another port, such as `--https=8443`, where it stays private."
)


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
    name = own.get("DNSName", "").removesuffix(".")
    if not name:
        raise SetupError("Tailscale gives this machine no name. Turn on MagicDNS on the DNS page of its admin console.")
    return Device(name, datetime.fromisoformat(own["KeyExpiry"]) if own.get("KeyExpiry") else None)


def how_to_keep_address(last_name: str, new_name: str) -> str:
    """Tell the owner what to do when this machine has another name than before, as a new machine does."""
    return (
        "To keep the address, open Machines in Tailscale's admin console, remove the old machine, and rename this one "
        f"to {last_name.partition('.')[0]}. Then run this again. To change the address, run `{MANAGE} setup --host "
        f"{new_name}`, and connect each app again."
    )


@dataclass(frozen=True)
class HttpsPort:
    """What `tailscale serve` and `tailscale funnel` have set up on port 443 of this machine."""

    # Funnel opens a port and not a path, so this holds for all of the routes or for none.
    is_public: bool
    has_root_route: bool
    # Names the routes that lead to something else than the service. Empty if there are none.
    other_routes: str


def https_port(host: str, *service_ports: int | None) -> HttpsPort:
    background = _ask("funnel", "status")
    address = f"{host}:443"
    # Each route is a URL path, or "TCP" if the whole port is forwarded, with its target.
    routes = []
    is_public = False
    # A command that runs without --bg has a configuration of its own.
    for config in (background, *background.get("Foreground", {}).values()):
        is_public = is_public or config.get("AllowFunnel", {}).get(address, False)
        handlers = config.get("Web", {}).get(address, {}).get("Handlers") or {}
        for path, handler in handlers.items():
            routes.append((path, handler.get("Proxy") or handler.get("Path") or "a fixed reply"))
        forwarded_to = config.get("TCP", {}).get("443", {}).get("TCPForward")
        if forwarded_to:
            routes.append(("TCP", forwarded_to))
    ours = tuple(f"http://{name}:{port}/" for name in ("127.0.0.1", "localhost") for port in service_ports)
    others = [f"{shown(path, 200)} (to {shown(to, 200)})" for path, to in routes if not f"{to}/".startswith(ours)]
    return HttpsPort(is_public, has_root_route="/" in dict(routes), other_routes=", ".join(others))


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
