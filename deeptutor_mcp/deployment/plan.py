"""Works out the settings that a deployment needs, beyond those that the owner already has."""

import shutil
from dataclasses import dataclass, field
from pathlib import Path

from deeptutor_mcp.auth.directory import Directory
from deeptutor_mcp.deployment import tailscale
from deeptutor_mcp.deployment.site import Proxy, Site
from deeptutor_mcp.embedded.home import home_of
from deeptutor_mcp.embedded.moving import workspace_folders
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.settings.loading import VARIABLES, exported_variables
from deeptutor_mcp.settings.values import POKE_HEADER
from deeptutor_mcp.upstream import local
from deeptutor_mcp.upstream.workers.command import worker_command

_ADDRESS_HEADERS = {
    Proxy.CADDY: "X-Forwarded-For",
    Proxy.CLOUDFLARED: "CF-Connecting-IP",
    Proxy.TAILSCALE: "X-Forwarded-For",
}
_TO_INSTALL = {
    Proxy.CADDY: "Caddy is not installed. First run: sudo apt install caddy",
    Proxy.CLOUDFLARED: "cloudflared is not installed. First install Cloudflare's package: docs/owner/set-up.md.",
}


@dataclass
class SetupPlan:
    variables: dict[str, str] = field(default_factory=dict)
    # What the service must be able to write to.
    writable: list[Path] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)


def proxy_of_last_setup(settings: Settings) -> Proxy | None:
    """Tell from the settings which proxy `setup` chose last time. Return None if it has never run."""
    if {"local_url", "embedded"} <= settings.model_fields_set and not settings.public_origins:
        return Proxy.NONE
    if not {"local_url", "address_header"} <= settings.model_fields_set:
        return None
    if (settings.public_url or "").endswith(tailscale.SUFFIX):
        return Proxy.TAILSCALE
    return next((proxy for proxy, header in _ADDRESS_HEADERS.items() if header == settings.address_header), None)


def plan_for(settings: Settings, site: Site, *, was_public: bool, backups_kept: int) -> SetupPlan:
    plan = SetupPlan(writable=[settings.state_dir.absolute()])
    # The settings exported in this shell are written down, since the service will not have them under systemd.
    plan.variables = exported_variables(settings) | {
        "DEEPTUTOR_MCP_EMBEDDED": str(site.embedded).lower(),
        "DEEPTUTOR_MCP_LOCAL_URL": f"http://127.0.0.1:{site.port}",
    }
    # These are written only where the owner has set nothing.
    defaults = {"DEEPTUTOR_MCP_STATE_DIR": str(settings.state_dir.absolute())}
    embedded_home = home_of(settings)
    if "timezone" not in settings.model_fields_set:
        # Written down, so that the learner's days stay the same on the machine that a backup is restored to.
        defaults["DEEPTUTOR_MCP_TIMEZONE"] = settings.timezone
        plan.remarks.append(
            f"Days are counted in {settings.timezone}. If the learner lives elsewhere, change it in the env file."
        )
    if site.proxy is Proxy.NONE:
        _drop_public_address(plan, settings)
    else:
        _add_public_address(plan, settings, site)
        if not was_public and _takes_usual_sign_in(settings):
            defaults |= {"DEEPTUTOR_MCP_OAUTH": "true", "DEEPTUTOR_MCP_CLIENT_ID_HEADER": POKE_HEADER}
    if site.embedded:
        home: Path | None = embedded_home
        plan.remarks.append(f"The service will run an embedded DeepTutor, with its data in {embedded_home}.")
    else:
        if embedded_home.exists():
            plan.remarks.append(f"The embedded DeepTutor's data stays in {embedded_home}, and will not be served.")
        defaults["DEEPTUTOR_BASE_URL"] = settings.base_url
        home = _add_worker(plan, settings)
    if settings.assess and home:
        _add_workspaces(plan, home)
    plan.variables |= {
        name: value for name, value in defaults.items() if VARIABLES[name] not in settings.model_fields_set
    }
    if site.backups:
        plan.variables["DEEPTUTOR_MCP_BACKUP_DIR"] = str(site.backups)
        plan.variables["DEEPTUTOR_MCP_BACKUPS_KEPT"] = str(backups_kept)
        plan.remarks.append(
            f"A backup will be made each night in {site.backups}, and the latest {backups_kept} are kept."
        )
    else:
        plan.remarks.append("Nothing is backed up. For a daily backup, run `setup --backups FOLDER`.")
    return plan


def _add_public_address(plan: SetupPlan, settings: Settings, site: Site) -> None:
    plan.variables["DEEPTUTOR_MCP_PUBLIC_URL"] = site.public_url
    plan.variables["DEEPTUTOR_MCP_CLIENT_ADDRESS_HEADER"] = _ADDRESS_HEADERS[site.proxy]
    clients = Directory(settings).clients()
    if clients:
        plan.remarks.append(
            f"These keys exist already, and will work at the public address: {', '.join(clients)}. "
            "`rotate` or `revoke` any that others have seen."
        )
    if site.host.endswith((".local", ".lan", ".internal", ".home.arpa", ".localhost")):
        plan.remarks.append(
            f"{site.host} is no public name: it gets no trusted certificate, and hosted clients cannot reach it."
        )
    if site.public_port != 443:
        plan.remarks.append(
            "Claude is reported to reach no port but 443. If that cannot be opened, use --proxy tailscale."
        )
    if site.proxy in _TO_INSTALL and not shutil.which(site.proxy):
        plan.remarks.append(_TO_INSTALL[site.proxy])


def _drop_public_address(plan: SetupPlan, settings: Settings) -> None:
    plan.remarks.append("There is no public address. For ChatGPT, Claude or Poke, run `setup` again to add one.")
    if settings.public_origins:
        # An empty value counts as unset.
        for variable in ("DEEPTUTOR_MCP_PUBLIC_URL", "DEEPTUTOR_MCP_PUBLIC_HOST", "DEEPTUTOR_MCP_OAUTH"):
            plan.variables[variable] = ""
        plan.remarks.append(f"Turn off the proxy for {settings.public_origins[0]}: docs/owner/upgrade.md says how.")


def _takes_usual_sign_in(settings: Settings) -> bool:
    """Whether OAuth and Poke's header may be turned on: no key is tied to the present header, and no gateway is set."""
    has_tied_keys = any(client.credential.client_id for client in Directory(settings).clients().values())
    return not (has_tied_keys or settings.gateway_host)


def _add_worker(plan: SetupPlan, settings: Settings) -> Path | None:
    """Add the variables and writable folders for running our code under the owner's own DeepTutor.

    Retrieval and grading need that. Return that DeepTutor's home, if it is known.
    """
    home = settings.home
    if not worker_command(settings):
        found = local.installation_behind(settings.base_url, local.likely_home(settings))
        if not found:
            plan.remarks.append(
                "DeepTutor's interpreter was not found, so retrieval by meaning stays off, and checks earn no "
                "mastery: docs/reference/documents.md."
            )
            return home
        home = found.home
        plan.variables |= {"DEEPTUTOR_PYTHON": str(found.python), "DEEPTUTOR_HOME": str(home)}
        plan.remarks.append(f"Found DeepTutor's interpreter {found.python}, and its home {home}.")
    # systemd does not start a unit that names a missing folder.
    plan.writable += [path.absolute() for path in (home and home / "data", settings.kb_root) if path and path.is_dir()]
    return home


def _add_workspaces(plan: SetupPlan, home: Path) -> None:
    """Make each workspace writable. The grader writes there, and a workspace may lie anywhere."""
    for folder in workspace_folders(home / "data"):
        if folder.is_dir() and not any(folder.resolve().is_relative_to(each.resolve()) for each in plan.writable):
            plan.writable.append(folder)
