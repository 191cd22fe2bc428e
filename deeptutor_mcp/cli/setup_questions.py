"""Settles each choice of `setup`: as its flag gives it, or else as it was last time, or else by asking the owner.

The embedded DeepTutor is one that we install and run. The owner's own is one that they run themselves.
"""

import os
import sys
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import typer

from deeptutor_mcp.cli.terminal import NO_TERMINAL, ask, ask_optional, confirm
from deeptutor_mcp.deployment import tailscale
from deeptutor_mcp.deployment.plan import proxy_of_last_setup
from deeptutor_mcp.deployment.site import Proxy
from deeptutor_mcp.embedded.home import home_of
from deeptutor_mcp.embedded.install import DISK_GB
from deeptutor_mcp.errors import SetupError, shown
from deeptutor_mcp.files import how_to_own, make_private_folder
from deeptutor_mcp.local_model.choice import DEFAULT_MB, chosen_model
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.settings.values import check_host_name, check_web_address

USUAL_BACKUPS = "~/deeptutor-mcp-backups"

_YES = ("", "y", "yes")
_NO = ("n", "no")


def public_address(settings: Settings, host: str | None, proxy: Proxy | None) -> tuple[Proxy, str, int]:
    """Return the proxy, the public name and its HTTPS port."""
    last_proxy = proxy_of_last_setup(settings)
    # An owner with no public address is asked again, since `setup` is where other commands send them to get one.
    if not (host or proxy) and last_proxy is not Proxy.NONE:
        proxy = last_proxy
    if proxy is Proxy.NONE:
        if host:
            raise SetupError("--proxy none has no public name. Leave --host out.")
        return Proxy.NONE, "", 443
    if proxy is Proxy.TAILSCALE:
        return Proxy.TAILSCALE, _tailscale_name(settings, host), 443
    if last_proxy in (Proxy.TAILSCALE, Proxy.NONE):
        # The owner is moving to a name of their own, so nothing of the last setup carries over.
        last_proxy = None
    elif not host and settings.public_origins:
        host = settings.public_origins[0]
    if proxy and not host:
        refusal = f"{NO_TERMINAL} Give --host, or with no domain --proxy tailscale."
        host = ask("The public name, such as tutor.example.org", without_terminal=refusal)
    host = host or ask_optional(
        "ChatGPT, Claude and Poke need a public name, such as tutor.example.org. If you have no domain, type "
        "tailscale. For apps on this machine alone, press Enter"
    )
    if not host or (proxy is None and host.strip().lower() in (Proxy.NONE, *_NO)):
        return Proxy.NONE, "", 443
    if proxy is None and host.strip().lower() == Proxy.TAILSCALE:
        return Proxy.TAILSCALE, _tailscale_name(settings, None), 443
    name, port = _public_name(host)
    if proxy is None and name.endswith(tailscale.SUFFIX):
        return Proxy.TAILSCALE, _tailscale_name(settings, host), 443
    return proxy or last_proxy or _ask_for_proxy(), name, port


def _tailscale_name(settings: Settings, host: str | None) -> str:
    """Return Tailscale's name for this machine. If that would change the address, `host` must confirm it."""
    name = tailscale.this_device().name
    if host and _public_name(host) != (name, 443):
        raise SetupError(f"Tailscale calls this machine {name}. Leave --host out.")
    last_name = urlsplit(settings.public_url or "").hostname or ""
    if not host and last_name.endswith(tailscale.SUFFIX) and last_name != name:
        raise SetupError(
            f"Nothing was written. Tailscale calls this machine {name}, and your apps call {last_name}. "
            f"{tailscale.how_to_keep_address(last_name, name)}"
        )
    return name


def refuse_to_publish_other_routes(settings: Settings, host: str, port: int) -> None:
    """Stop if the `tailscale funnel` command would expose or replace something that the owner serves privately."""
    service_ports: list[int | None] = [port]
    if "local_url" in settings.model_fields_set:
        # The funnel of an earlier `setup` leads to the port that the service had then.
        service_ports.append(urlsplit(settings.local_url).port)
    other_routes = tailscale.https_port(host, *service_ports).other_routes
    if other_routes:
        raise SetupError(
            "Nothing was written. A funnel opens all of port 443 to the internet, and Tailscale serves these there: "
            f"{other_routes}. {tailscale.HOW_TO_MOVE_ROUTES} Then run this again."
        )


def _ask_for_proxy() -> Proxy:
    question = "Proxy: caddy (needs open ports 80 and 443) or cloudflared"
    answer = ask(question, without_terminal=f"{NO_TERMINAL} Give --proxy.").lower()
    if answer not in (Proxy.CADDY, Proxy.CLOUDFLARED):
        raise SetupError("With a name of your own, the proxy must be caddy or cloudflared.")
    return Proxy(answer)


def _public_name(typed: str) -> tuple[str, int]:
    """Return the host name and the HTTPS port in what was typed, which may be a whole URL."""
    name, _, port = typed.strip().split("://", 1)[-1].split("/", 1)[0].partition(":")
    with suppress(ValueError):
        host = check_host_name(name)
        number = int(port or 443)
        is_ip_address = host.rpartition(".")[2].isdigit()
        if "." in host and not is_ip_address and 0 < number < 65536:
            return host, number
    raise SetupError(
        f"{shown(typed)} is not a public name such as tutor.example.org. With no domain, give --proxy tailscale."
    )


def wants_embedded(settings: Settings, *, has_own: bool) -> bool:
    """Decide between the embedded DeepTutor and the owner's own. In doubt ask, since the wrong one would look empty."""
    if "embedded" in settings.model_fields_set:
        return settings.embedded
    home = home_of(settings)
    if home.exists() and has_own:
        choice = f"There is a DeepTutor of your own, and an embedded one with data in {home}."
        refusal = f"{choice} Give --embedded or --no-embedded."
        return confirm(f"{choice} Serve the embedded one?", without_terminal=refusal, default=None)
    if home.exists() or has_own:
        return not has_own
    question = (
        f"No DeepTutor answers at {settings.base_url}. Install a new, empty one ({DISK_GB} GB)? Say no if you have one"
    )
    return sys.stdin.isatty() and typer.confirm(question, default=None, err=True)


def web_app_variables(settings: Settings, typed: str | None, *, may_ask: bool) -> dict[str, str]:
    if typed is None and may_ask and not settings.web_url:
        typed = ask_optional(
            f"Where do you open your DeepTutor in a browser? Links lead there [{settings.web_app_url}]"
        )
    try:
        return {"DEEPTUTOR_WEB_URL": check_web_address(typed.strip())} if typed else {}
    except ValueError:
        raise SetupError("The web app's address must look like http://raspberrypi.local:3782.") from None


def backup_folder(settings: Settings, given: Path | None, *, may_ask: bool) -> Path | None:
    """Return the folder for the nightly backup, and make it if need be. None means no such backup."""
    if given is None and may_ask and not settings.backup_dir:
        typed = ask_optional(
            f"Back up each night? Enter for yes, in {USUAL_BACKUPS}; or a folder, best on another disk; or no"
        )
        if typed is not None and typed.lower() not in _NO:
            folder_name = USUAL_BACKUPS if typed.lower() in _YES else typed
            given = Path(os.path.expanduser(folder_name))  # noqa: PTH111 (Path.expanduser can raise)
    folder = given or settings.backup_dir
    if folder is None:
        return None
    folder = folder.absolute()
    if folder.resolve().is_relative_to(settings.state_dir.resolve()):
        raise SetupError(f"Backups cannot lie within {settings.state_dir}, which they hold.")
    with suppress(SetupError):
        make_private_folder(folder)
    if not (os.access(folder, os.W_OK) and folder.is_dir()):
        raise SetupError(
            f"Nothing was written, because backups cannot be saved in {folder}. Is its disk mounted? "
            f"{how_to_own(folder)}\nOr name another with --backups, or take DEEPTUTOR_MCP_BACKUP_DIR out of .env."
        )
    return folder


def wants_local_model(settings: Settings, *, may_ask: bool) -> bool:
    """Whether to download a local model. A model in use is downloaded again if its files are gone, as after a move."""
    in_use = chosen_model(settings.state_dir)
    if in_use:
        return not in_use.is_whole
    if not may_ask:
        return False
    typed = ask_optional(f"Download a model ({DEFAULT_MB} MB), so that documents are found by meaning too? [Y/n]")
    return typed is not None and typed.lower() in _YES
