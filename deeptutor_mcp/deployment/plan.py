"""Works out the settings that a deployment needs, beyond those that the owner already has."""

from dataclasses import dataclass, field
from pathlib import Path

from deeptutor_mcp.auth.directory import Directory
from deeptutor_mcp.auth.vendors import POKE_HEADER
from deeptutor_mcp.deployment import tailscale
from deeptutor_mcp.deployment.site import Proxy
from deeptutor_mcp.embedded.home import embedded_folder, home_of
from deeptutor_mcp.embedded.moving import workspace_folders
from deeptutor_mcp.embedded.running import names_a_deeptutor
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.settings.loading import VARIABLES, exported_variables
from deeptutor_mcp.upstream import local
from deeptutor_mcp.upstream.helper.command import worker_command

_ADDRESS_HEADERS = {
    Proxy.CADDY: "X-Forwarded-For",
    Proxy.CLOUDFLARED: "CF-Connecting-IP",
    Proxy.TAILSCALE: "X-Forwarded-For",
}


@dataclass
class SetupPlan:
    variables: dict[str, str] = field(default_factory=dict)
    # What the service must be able to write to.
    writable: list[Path] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    def add_backups(self, folder: Path | None, kept: int) -> None:
        if folder:
            self.variables |= {"DEEPTUTOR_MCP_BACKUP_DIR": str(folder), "DEEPTUTOR_MCP_BACKUPS_KEPT": str(kept)}
            self.remarks.append(f"A backup will be made each night in {folder}, and the latest {kept} are kept.")
        else:
            self.remarks.append("Nothing is backed up. For a daily backup, run `setup --backups FOLDER`.")


def has_own_deeptutor(settings: Settings) -> bool:
    """Whether anything says so, even while it is stopped."""
    return names_a_deeptutor(settings) or local.has_deeptutor_command()


def proxy_of_last_setup(settings: Settings) -> Proxy | None:
    was_set_up = {"local_url", "address_header"} <= settings.model_fields_set
    if was_set_up and (settings.public_url or "").endswith(tailscale.SUFFIX):
        return Proxy.TAILSCALE
    return next(
        (proxy for proxy, name in _ADDRESS_HEADERS.items() if was_set_up and name == settings.address_header), None
    )


def plan_for(settings: Settings, *, host: str, proxy: Proxy, port: int, embedded: bool, is_first: bool) -> SetupPlan:
    plan, clients = SetupPlan(writable=[settings.state_dir.absolute()]), Directory(settings).clients()
    # systemd will not have this shell's variables, nor its folder.
    plan.variables = exported_variables(settings) | {
        "DEEPTUTOR_MCP_EMBEDDED": str(embedded).lower(),
        "DEEPTUTOR_MCP_PUBLIC_URL": f"https://{host}",
        "DEEPTUTOR_MCP_LOCAL_URL": f"http://127.0.0.1:{port}",
        "DEEPTUTOR_MCP_CLIENT_ADDRESS_HEADER": _ADDRESS_HEADERS[proxy],
    }
    usual = {"DEEPTUTOR_MCP_STATE_DIR": str(settings.state_dir.absolute())}
    private_home = home_of(embedded_folder(settings), demo=False)
    if "timezone" not in settings.model_fields_set:
        # Written down, so that the learner's days stay the same on the machine that a backup is restored to.
        usual["DEEPTUTOR_MCP_TIMEZONE"] = settings.timezone
        plan.remarks.append(
            f"Days are counted in {settings.timezone}. If the learner lives elsewhere, change it in the env file."
        )
    # An installation that is in use may have keys that rely on the header, or a gateway with its own OAuth.
    has_tied_keys = any(client.credential.client_id for client in clients.values())
    if is_first and not (has_tied_keys or settings.gateway_host):
        usual |= {"DEEPTUTOR_MCP_OAUTH": "true", "DEEPTUTOR_MCP_CLIENT_ID_HEADER": POKE_HEADER}
    if clients:
        plan.remarks.append(
            f"These keys exist already, and will work at the public URL: {', '.join(clients)}. "
            "`rotate` or `revoke` any that others have seen."
        )
    if embedded:
        plan.remarks.append(f"The service will run a private DeepTutor, with its data in {private_home}.")
    else:
        if private_home.exists():
            plan.remarks.append(f"The private DeepTutor's data stays in {private_home}, and will not be served.")
        usual["DEEPTUTOR_BASE_URL"] = settings.base_url
        _add_retrieval(plan, settings)
    if settings.assess:
        found = plan.variables.get("DEEPTUTOR_HOME")
        _add_workspaces(plan, private_home if embedded else Path(found) if found else settings.home)
    plan.variables |= {name: value for name, value in usual.items() if VARIABLES[name] not in settings.model_fields_set}
    return plan


def _add_retrieval(plan: SetupPlan, settings: Settings) -> None:
    home = settings.home
    if not worker_command(settings):
        if not (found := local.installation_behind(settings.base_url, local.likely_home(settings))):
            plan.remarks.append(
                "DeepTutor's interpreter was not found, so retrieval by meaning stays off, and checks earn no "
                "mastery: docs/reference/documents.md."
            )
            return
        home = found.home
        plan.variables |= {"DEEPTUTOR_PYTHON": str(found.python), "DEEPTUTOR_HOME": str(home)}
        plan.remarks.append(f"Found DeepTutor's interpreter {found.python}, and its home {home}.")
    # systemd does not start a unit that names a missing folder.
    plan.writable += [path.absolute() for path in (home and home / "data", settings.kb_root) if path and path.is_dir()]


def _add_workspaces(plan: SetupPlan, home: Path | None) -> None:
    """The grader writes where a workspace lies, which may be anywhere."""
    for folder in workspace_folders(home / "data") if home else ():
        if folder.is_dir() and not any(folder.resolve().is_relative_to(each.resolve()) for each in plan.writable):
            plan.writable.append(folder)
