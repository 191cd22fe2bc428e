"""The setup command.

The embedded DeepTutor is one that we install and run. The owner's own is one that they run themselves.
"""

import getpass
import os
import shutil
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

import typer

from deeptutor_mcp.cli.installation import is_answering
from deeptutor_mcp.cli.model import fetch_local_model
from deeptutor_mcp.cli.terminal import ask, ask_optional, own_command, refuse_sudo, remark
from deeptutor_mcp.deployment import tailscale
from deeptutor_mcp.deployment.plan import plan_for, proxy_of_last_setup
from deeptutor_mcp.deployment.recipes import HOSTED, App
from deeptutor_mcp.deployment.site import (
    PYTHON,
    UNIT,
    USER_UNIT,
    Proxy,
    Site,
    commands_for,
    files_for,
    has_user_unit,
    refuse_cached_environment,
)
from deeptutor_mcp.embedded.home import embedded_folder, home_of, names_a_deeptutor
from deeptutor_mcp.embedded.install import DISK_GB, install_deeptutor
from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.files import how_to_own, make_private_folder, read_text, write_private
from deeptutor_mcp.local_model.choice import DEFAULT_MB, chosen_model, save_choice
from deeptutor_mcp.program import MANAGE, ROOT
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.settings.loading import find_env_file, read_env_file, settings_with, with_variables
from deeptutor_mcp.settings.values import check_host_name, check_web_address
from deeptutor_mcp.upstream.accounts import account_names
from deeptutor_mcp.upstream.local import has_deeptutor_command, listeners_at

commands = typer.Typer()

USUAL_BACKUPS = "~/deeptutor-mcp-backups"

_YES = ("", "y", "yes")
_NO = ("n", "no")
_FIRST_STEPS = {
    Proxy.CADDY: "Point {host} at this machine, and forward ports 80 and {port} to it. If Caddy already serves other "
    "sites, merge the Caddyfile into yours instead of installing it.",
    Proxy.CLOUDFLARED: "The domain of {host} must be on Cloudflare. If `tunnel route dns` says that the name has a "
    "record already, add --overwrite-dns to it.",
    Proxy.TAILSCALE: "The address will be https://{host}. The first time, `tailscale funnel` prints a link: open it, "
    "to let your tailnet have HTTPS and Funnel.",
    Proxy.NONE: "The service will answer at http://127.0.0.1:{local_port}/mcp.",
}
_TO_INSTALL = {
    Proxy.CADDY: "Caddy is not installed. First run: sudo apt install caddy",
    Proxy.CLOUDFLARED: "cloudflared is not installed. First install Cloudflare's package: docs/owner/set-up.md.",
}


@commands.command()
def setup(
    host: Annotated[str | None, typer.Option(help="The public name, such as tutor.example.org.")] = None,
    proxy: Annotated[
        Proxy | None,
        typer.Option(help="tailscale needs no domain. none is for apps on this machine alone."),
    ] = None,
    port: Annotated[int | None, typer.Option(min=1024, max=65535, help="The service's port; 8000 at first.")] = None,
    embedded: Annotated[
        bool | None,
        typer.Option(
            "--embedded/--no-embedded",
            help="Run an embedded DeepTutor, or use yours at DEEPTUTOR_BASE_URL. Asked if that is not clear.",
        ),
    ] = None,
    user: Annotated[bool | None, typer.Option("--user/--system", help="The kind of unit; system at first.")] = None,
    web_url: Annotated[str | None, typer.Option(help="Where you open your own DeepTutor in a browser.")] = None,
    backups: Annotated[Path | None, typer.Option(help="A folder for a daily backup, best on another disk.")] = None,
    keep: Annotated[int | None, typer.Option(min=1, max=1000, help="How many backups to keep; 7 at first.")] = None,
    local_model: Annotated[
        bool | None,
        typer.Option("--local-model/--no-local-model", help="Search by meaning, for an embedded DeepTutor."),
    ] = None,
    output: Annotated[Path, typer.Option(help="The folder for the files.")] = Path("deploy-local"),
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Change existing files without asking.")] = False,
) -> None:
    """Write .env and the files for systemd and a proxy, and print the commands that are left."""
    refuse_sudo("setup")
    refuse_cached_environment()
    env_file = (find_env_file(use_working_directory=True) or Path(".env")).absolute()
    settings = settings_with(env_file if env_file.exists() else None)
    # An owner may have written a few settings by hand before the first `setup`.
    was_public = env_file.exists() and bool(settings.public_origins)
    is_first = not (was_public or proxy_of_last_setup(settings))

    proxy, host, public_port = _public_address(settings, host, proxy)
    port = port or urlsplit(settings.local_url).port or 8000
    if proxy is Proxy.TAILSCALE:
        _refuse_to_publish_other_routes(settings, host, port)
    own_is_answering = not embedded and is_answering(settings)
    if embedded is None:
        has_own = own_is_answering or names_a_deeptutor(settings) or has_deeptutor_command()
        embedded = _wants_embedded(settings, has_own=has_own)
    # `user` chooses a systemd user unit. By default the kind of unit stays as it was.
    if user is None:
        user = has_user_unit() or ((output / USER_UNIT).exists() and not (output / UNIT).exists())
    own_has_the_port = settings.base_url in (f"http://127.0.0.1:{port}", f"http://localhost:{port}")
    if (embedded and settings.embedded_port == port) or (not embedded and own_has_the_port):
        raise SetupError(f"DeepTutor has port {port}, and must not be exposed. Choose another with --port.")
    if proxy is Proxy.CADDY and public_port in (port, 80):
        raise SetupError(f"Port {public_port} cannot carry HTTPS: it is needed for the service or for certificates.")
    web_app_variables = _web_app_variables(settings, web_url, may_ask=not embedded and (is_first or own_is_answering))
    site = Site(
        host=host,
        proxy=proxy,
        port=port,
        user=getpass.getuser(),
        python=PYTHON,
        entry=ROOT / "manage_mcp.py",
        env_file=env_file,
        embedded=embedded,
        user_unit=user,
        public_port=public_port,
        backups=_backup_folder(settings, backups, may_ask=is_first),
        cloudflared=Path(shutil.which("cloudflared") or Site.cloudflared),
    )
    plan = plan_for(settings, site, was_public=was_public, backups_kept=keep or settings.backups_kept)
    site = replace(site, writable=tuple(plan.writable))

    _write_files(site, plan.variables | web_app_variables, output, overwrite=overwrite)
    make_private_folder(settings.state_dir)
    if embedded:
        _offer_local_model(settings, install_deeptutor(embedded_folder(settings)), local_model, may_ask=is_first)
    elif settings.python and local_model is not False and _lacks_chosen_model(settings):
        _offer_local_model(settings, settings.python, is_wanted=True, may_ask=False)
    if not (embedded or own_is_answering):
        remark(f"No DeepTutor answers at {settings.base_url}. Start it, or correct DEEPTUTOR_BASE_URL in {env_file}.")
        remark("If you have none, run `setup --embedded`, which installs one.")
    _say_what_is_left(settings, site, plan.remarks, output)


def _say_what_is_left(settings: Settings, site: Site, remarks: list[str], output: Path) -> None:
    """Warn of what will not work, and print the commands that the owner still has to run."""
    if listeners_at(f"http://127.0.0.1:{site.port}"):
        remark(f"Port {site.port} is in use. Unless that is this unit, stop it first: a demo, or an earlier service.")
    if site.host.endswith((".local", ".lan", ".internal", ".home.arpa", ".localhost")):
        remark(f"{site.host} is no public name: it gets no trusted certificate, and hosted clients cannot reach it.")
    if site.public_port != 443:
        remark("Claude is reported to reach no port but 443. If that cannot be opened, use --proxy tailscale.")
    for line in remarks:
        remark(line)
    if site.proxy in _TO_INSTALL and not shutil.which(site.proxy):
        remark(_TO_INSTALL[site.proxy])
    first_steps = _FIRST_STEPS[site.proxy].format(host=site.host, port=site.public_port, local_port=site.port)
    remark(f"\n{first_steps} Now run:\n")
    print(*commands_for(site, output), f"{own_command()} doctor", sep="\n", flush=True)
    has_learners = bool(account_names(settings))
    connect = f"{own_command()} connect APP{' --as-owner' if has_learners else ''}"
    apps = [app for app in App if site.host or app not in HOSTED]
    remark(f"\nLast, `{connect}` adds a client. APP is one of: {', '.join(apps)}.")
    if has_learners and site.host and site.public_url not in settings.public_origins:
        remark(f"Tell the learners: their address and their links now begin with {site.public_url}.")
    if site.embedded:
        remark(f"`{own_command()} app` opens DeepTutor itself, and `{own_command()} model` gives it a model.")


def _refuse_to_publish_other_routes(settings: Settings, host: str, port: int) -> None:
    """Stop if the `tailscale funnel` command would expose or replace something that the owner serves privately."""
    service_ports: list[int | None] = [port]
    if "local_url" in settings.model_fields_set:
        # The funnel of an earlier `setup` leads to the port that the service had then.
        service_ports.append(urlsplit(settings.local_url).port)
    other_routes = tailscale.https_port(host).name_other_routes(*service_ports)
    if other_routes:
        raise SetupError(
            "Nothing was written. A funnel opens all of port 443 to the internet, and Tailscale serves these there: "
            f"{other_routes}. {tailscale.HOW_TO_MOVE_ROUTES} Then run this again."
        )


def _wants_embedded(settings: Settings, *, has_own: bool) -> bool:
    """Decide between the embedded DeepTutor and the owner's own. In doubt ask, since the wrong one would look empty."""
    if "embedded" in settings.model_fields_set:
        return settings.embedded
    home = home_of(settings, demo=False)
    if home.exists() and not has_own:
        return True
    if has_own and not home.exists():
        return False
    if has_own:
        choice = f"There is a DeepTutor of your own, and an embedded one with data in {home}."
        if not sys.stdin.isatty():
            raise SetupError(f"{choice} Give --embedded or --no-embedded.")
        return typer.confirm(f"{choice} Serve the embedded one?", default=None, err=True)
    question = (
        f"No DeepTutor answers at {settings.base_url}. Install a new, empty one ({DISK_GB} GB)? Say no if you have one"
    )
    return sys.stdin.isatty() and typer.confirm(question, default=None, err=True)


def _lacks_chosen_model(settings: Settings) -> bool:
    """Whether the files of the local model that was in use are missing, as after a restore on a new machine."""
    model = chosen_model(settings.state_dir)
    return model is not None and not model.is_whole


def _offer_local_model(settings: Settings, python: Path, is_wanted: bool | None, *, may_ask: bool) -> None:
    """Download the local model if the owner wants it. DeepTutor is told of it when the service starts."""
    if is_wanted is None and _lacks_chosen_model(settings):
        is_wanted = True
    elif is_wanted is None and may_ask and not chosen_model(settings.state_dir):
        typed = ask_optional(f"Download a model ({DEFAULT_MB} MB), so that documents are found by meaning too? [Y/n]")
        is_wanted = typed is not None and typed.lower() in _YES
    if is_wanted:
        try:
            in_use = chosen_model(settings.state_dir)
            model = fetch_local_model(settings, python)
            if in_use is None:
                model = model.model_copy(update={"is_pending": True})
            save_choice(settings.state_dir, model)
        except SetupError as error:
            remark(str(error))


def _public_address(settings: Settings, host: str | None, proxy: Proxy | None) -> tuple[Proxy, str, int]:
    """Return the proxy, the public name and its HTTPS port: as given, or else as last time, or else asked for."""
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
        host = ask("--host, or with no domain --proxy tailscale", "The public name, such as tutor.example.org")
    host = host or ask_optional(
        "ChatGPT, Claude and Poke need a public name, such as tutor.example.org. If you have no domain, type "
        "tailscale. For apps on this machine alone, press Enter"
    )
    if not host:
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


def _ask_for_proxy() -> Proxy:
    answer = ask("--proxy", "Proxy: caddy (needs open ports 80 and 443) or cloudflared").strip().lower()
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
    raise SetupError("--host must be one DNS name, such as tutor.example.org. With no domain, give --proxy tailscale.")


def _web_app_variables(settings: Settings, typed: str | None, *, may_ask: bool) -> dict[str, str]:
    if typed is None and may_ask and not settings.web_url:
        typed = ask_optional(
            f"Where do you open your DeepTutor in a browser? Links lead there [{settings.web_app_url}]"
        )
    try:
        return {"DEEPTUTOR_WEB_URL": check_web_address(typed.strip())} if typed else {}
    except ValueError:
        raise SetupError("The web app's address must look like http://raspberrypi.local:3782.") from None


def _backup_folder(settings: Settings, given: Path | None, *, may_ask: bool) -> Path | None:
    if given is None and may_ask and not settings.backup_dir:
        typed = ask_optional(
            f"Back up each night? Enter for yes, in {USUAL_BACKUPS}; or a folder, best on another disk; or no"
        )
        if typed is not None and typed.lower() not in _NO:
            folder_name = USUAL_BACKUPS if typed.lower() in _YES else typed
            given = Path(os.path.expanduser(folder_name))  # noqa: PTH111 (Path.expanduser can raise)
    folder = given or settings.backup_dir
    if folder and folder.resolve().is_relative_to(settings.state_dir.resolve()):
        raise SetupError(f"Backups cannot lie within {settings.state_dir}, which they hold.")
    return folder and folder.absolute()


def _require_writable(backups: Path) -> None:
    with suppress(SetupError):
        make_private_folder(backups)
    if not (os.access(backups, os.W_OK) and backups.is_dir()):
        raise SetupError(
            f"Nothing was written, because backups cannot be saved in {backups}. Is its disk mounted? "
            f"{how_to_own(backups)}\nOr name another with --backups, or take DEEPTUTOR_MCP_BACKUP_DIR out of .env."
        )


def _write_files(site: Site, variables: dict[str, str], output: Path, *, overwrite: bool) -> None:
    """Write the env file, and the site's files into `output`. Nothing is written unless everything may be."""
    env_text = f"# Written by `{MANAGE} setup`. .env.example explains every variable.\n"
    if site.env_file.exists():
        env_text = read_text(site.env_file, "Settings")
        before = read_env_file(site.env_file)
        variables = {name: value for name, value in variables.items() if before.get(name) != value}
    files = {site.env_file: with_variables(env_text, variables)}
    files |= {output / name: text for name, text in files_for(site).items()}
    if site.backups:
        _require_writable(site.backups)
    changing = {path: text for path, text in files.items() if not path.exists() or read_text(path, "setup") != text}
    details = {site.env_file: f" (to set {', '.join(variables)})"}
    existing = ", ".join(f"{path}{details.get(path, '')}" for path in changing if path.exists())
    if existing and not overwrite:
        if not sys.stdin.isatty():
            raise SetupError(f"This would change {existing}. Nothing was written. Add --overwrite to allow it.")
        if not typer.confirm(f"Change {existing}?", err=True):
            raise SetupError("Nothing was written.")
    for path in changing:
        make_private_folder(path.parent)
    for path, text in changing.items():
        write_private(path.resolve(), text)
        remark(f"Wrote {path}.")
