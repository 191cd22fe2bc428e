"""One machine's files for systemd and its proxy, and the commands that put them to work."""

import shlex
import sys
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from deeptutor_mcp.errors import SetupError, shown
from deeptutor_mcp.files import path_exists

UNIT = "deeptutor-mcp.service"
TUNNEL_UNIT = "deeptutor-mcp-tunnel.service"
BACKUP_UNIT = "deeptutor-mcp-backup.service"
BACKUP_TIMER = "deeptutor-mcp-backup.timer"

# Not resolved: an environment's interpreter is a link, and following it leaves the environment.
PYTHON = Path(sys.executable)

# Caddy reuses an idle connection for 120 s, and Cloudflare for 90 s. If we closed it sooner, a POST could be lost.
KEEP_ALIVE_SECONDS = 130
# Longer than any call, so that SIGTERM lets those in flight finish.
SHUTDOWN_SECONDS = 50
# systemd waits longer still, because an abandoned write, the worker and an embedded DeepTutor have to end too.
STOP_SECONDS = 90


class Proxy(StrEnum):
    CADDY = "caddy"
    CLOUDFLARED = "cloudflared"
    TAILSCALE = "tailscale"
    # No public address: only apps on this machine can connect.
    NONE = "none"


_PROXY_FILES = {Proxy.CADDY: ["Caddyfile"], Proxy.CLOUDFLARED: ["cloudflared.yml", TUNNEL_UNIT]}


@dataclass(frozen=True)
class Site:
    """One deployment: the public `host`, its proxy, and how systemd runs the service on the local `port`."""

    # Empty with no proxy.
    host: str
    proxy: Proxy
    port: int
    user: str
    python: Path
    # The path of manage_mcp.py.
    entry: Path
    env_file: Path
    writable: tuple[Path, ...] = ()
    embedded: bool = False
    user_unit: bool = False
    cloudflared: Path = Path("/usr/bin/cloudflared")
    public_port: int = 443
    # The folder for a daily backup.
    backups: Path | None = None

    @property
    def units(self) -> dict[str, str]:
        """The units of the service and of its backup, each with the path under which `setup` writes it."""
        names = [UNIT, BACKUP_UNIT, BACKUP_TIMER] if self.backups else [UNIT]
        folder = "user/" if self.user_unit else ""
        return {name: folder + name for name in names}

    @property
    def public_url(self) -> str:
        if self.public_port == 443:
            return f"https://{self.host}"
        return f"https://{self.host}:{self.public_port}"


def refuse_cached_environment() -> None:
    """Stop if this interpreter is in a cache, as with uvx. Its path goes into files that must last."""
    if any(path_exists(folder / "CACHEDIR.TAG") for folder in PYTHON.parents[1].parents):
        raise SetupError(
            f"This program runs from a cache, {PYTHON.parents[1]}, which may be emptied at any time. Install it first, "
            "with `uv tool install` or `pipx install` in place of `uvx` or `pipx run`, or use a clone."
        )


def files_for(site: Site) -> dict[str, str]:
    """Return the text of each unit and proxy file, by its path. Each has a template of its own name."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    templates = Environment(
        loader=PackageLoader(__package__), undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    templates.filters["unit_word"] = _unit_word
    paths = [*site.units.values(), *_PROXY_FILES.get(site.proxy, [])]
    values = {"site": site, "stop_seconds": STOP_SECONDS, "shutdown_seconds": SHUTDOWN_SECONDS}
    return {path: templates.get_template(f"{Path(path).name}.j2").render(values) for path in paths}


def commands_for(site: Site, folder: Path) -> list[str]:
    """Return the commands that install the files in `folder`. They restart each unit, so a second `setup` works too."""

    def install(name: str, target: str) -> str:
        # Another file of that name, such as the existing adapter's unit, is kept as NAME.~1~.
        return f"install -D --compare --backup=numbered -m 644 {shlex.quote(str(folder / name))} {target}"

    def start(unit: str, systemctl: str = "sudo systemctl") -> str:
        return f"{systemctl} enable {unit} && {systemctl} restart {unit}"

    # The timer starts the backup's unit.
    started = [unit for unit in site.units if unit != BACKUP_UNIT]
    if site.user_unit:
        commands = [install(path, f"~/.config/systemd/{path}") for path in site.units.values()]
        commands += [start(unit, "systemctl --user") for unit in started]
        commands.append(f"sudo loginctl enable-linger {shlex.quote(site.user)}")
    else:
        commands = [f"sudo {install(unit, f'/etc/systemd/system/{unit}')}" for unit in site.units]
        commands += map(start, started)
    if site.proxy is Proxy.NONE:
        return commands
    if site.proxy is Proxy.CADDY:
        return [*commands, f"sudo {install('Caddyfile', '/etc/caddy/Caddyfile')}", "sudo systemctl restart caddy"]
    if site.proxy is Proxy.TAILSCALE:
        return [*commands, f"sudo tailscale funnel --bg {site.port}"]
    credentials = "~/.cloudflared/deeptutor-mcp.json"
    return [
        *commands,
        "cloudflared tunnel login",
        # After a restore on a new machine the tunnel exists already, and only its credentials have to be fetched.
        f"test -f {credentials} || cloudflared tunnel create --credentials-file {credentials} deeptutor-mcp"
        f" || cloudflared tunnel token --cred-file {credentials} deeptutor-mcp",
        f"cloudflared tunnel route dns deeptutor-mcp {site.host}",
        f"sudo install -D -m 600 {credentials} /etc/cloudflared/deeptutor-mcp.json",
        f"sudo {install('cloudflared.yml', '/etc/cloudflared/deeptutor-mcp.yml')}",
        f"sudo {install(TUNNEL_UNIT, f'/etc/systemd/system/{TUNNEL_UNIT}')}",
        start(TUNNEL_UNIT),
    ]


def _unit_word(value: object) -> str:
    """Escape a value as one word of a systemd unit."""
    text = str(value)
    # systemd refuses these in a program's path, and a line break would begin another setting.
    if not text.isprintable() or set(text) & set("\"'\\"):
        raise SetupError(
            f"systemd cannot use {shown(text, 300)}. Choose a path with no quote, backslash or line break."
        )
    text = text.replace("%", "%%")
    return f'"{text}"' if " " in text else text
