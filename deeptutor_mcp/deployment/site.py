"""One machine's files for systemd and its proxy, and the commands that put them to work."""

import os
import shlex
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from deeptutor_mcp.deployment import timing
from deeptutor_mcp.errors import SetupError, shown

UNIT = "deeptutor-mcp.service"
USER_UNIT = f"user/{UNIT}"
TUNNEL_UNIT = "deeptutor-mcp-tunnel.service"
BACKUP_UNIT, BACKUP_TIMER = "deeptutor-mcp-backup.service", "deeptutor-mcp-backup.timer"


class Proxy(StrEnum):
    CADDY = "caddy"
    CLOUDFLARED = "cloudflared"
    TAILSCALE = "tailscale"


@dataclass(frozen=True)
class Site:
    host: str
    proxy: Proxy
    port: int
    user: str
    python: Path
    # manage_mcp.py
    entry: Path
    env_file: Path
    writable: tuple[Path, ...]
    embedded: bool = False
    user_unit: bool = False
    cloudflared: Path = Path("/usr/bin/cloudflared")
    public_port: int = 443
    # The folder for a daily backup.
    backups: Path | None = None


def has_user_unit() -> bool:
    return os.access(os.path.expanduser(f"~/.config/systemd/{USER_UNIT}"), os.F_OK)  # noqa: PTH111 (Path.home can raise)


def files_for(site: Site) -> dict[str, str]:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    templates = Environment(
        loader=PackageLoader(__package__), undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    templates.filters["unit_word"] = _unit_word
    names = {USER_UNIT if site.user_unit else UNIT: "service.j2"}
    if site.backups:
        folder = "user/" if site.user_unit else ""
        names |= {folder + BACKUP_UNIT: "backup.service.j2", folder + BACKUP_TIMER: "backup.timer.j2"}
    if site.proxy is Proxy.CADDY:
        names["Caddyfile"] = "Caddyfile.j2"
    elif site.proxy is Proxy.CLOUDFLARED:
        names |= {"cloudflared.yml": "cloudflared.yml.j2", TUNNEL_UNIT: "tunnel.service.j2"}
    values = {"site": site, "stop_seconds": timing.STOP_SECONDS, "shutdown_seconds": timing.SHUTDOWN_SECONDS}
    return {name: templates.get_template(template).render(values) for name, template in names.items()}


def commands_for(site: Site, folder: Path) -> list[str]:
    """Restarting, not just starting, so that they also serve after a second `setup`."""

    def install(name: str, target: str) -> str:
        # Another file of that name, such as the existing adapter's unit, is kept as NAME.~1~.
        return f"install -D --compare --backup=numbered -m 644 {shlex.quote(str(folder / name))} {target}"

    def start(unit: str, systemctl: str = "sudo systemctl") -> str:
        return f"{systemctl} enable {unit} && {systemctl} restart {unit}"

    units, started = ([UNIT, BACKUP_UNIT, BACKUP_TIMER], [UNIT, BACKUP_TIMER]) if site.backups else ([UNIT], [UNIT])
    if site.user_unit:
        commands = [install(f"user/{unit}", f"~/.config/systemd/user/{unit}") for unit in units]
        commands += [start(unit, "systemctl --user") for unit in started]
        commands.append(f"sudo loginctl enable-linger {shlex.quote(site.user)}")
    else:
        commands = [f"sudo {install(unit, f'/etc/systemd/system/{unit}')}" for unit in units]
        commands += map(start, started)
    if site.proxy is Proxy.CADDY:
        return [*commands, f"sudo {install('Caddyfile', '/etc/caddy/Caddyfile')}", "sudo systemctl restart caddy"]
    if site.proxy is Proxy.TAILSCALE:
        return [*commands, f"sudo tailscale funnel --bg {site.port}"]
    credentials = "~/.cloudflared/deeptutor-mcp.json"
    return [
        *commands,
        "cloudflared tunnel login",
        f"cloudflared tunnel create --credentials-file {credentials} deeptutor-mcp",
        f"cloudflared tunnel route dns deeptutor-mcp {site.host}",
        f"sudo install -D -m 600 {credentials} /etc/cloudflared/deeptutor-mcp.json",
        f"sudo {install('cloudflared.yml', '/etc/cloudflared/deeptutor-mcp.yml')}",
        f"sudo {install(TUNNEL_UNIT, f'/etc/systemd/system/{TUNNEL_UNIT}')}",
        start(TUNNEL_UNIT),
    ]


def _unit_word(value: object) -> str:
    text = str(value)
    # systemd refuses these in a program's path, and a line break would begin another setting.
    if not text.isprintable() or set(text) & set("\"'\\"):
        raise SetupError(
            f"systemd cannot use {shown(text, 300)}. Choose a path with no quote, backslash or line break."
        )
    text = text.replace("%", "%%")
    return f'"{text}"' if " " in text else text
