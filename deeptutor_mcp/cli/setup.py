"""The setup command."""

import getpass
import os
import shutil
import sys
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

import typer

from deeptutor_mcp.cli.deeptutor import ask_deeptutor
from deeptutor_mcp.cli.output import own_command, remark
from deeptutor_mcp.deployment.env_file import HEADING, with_variables
from deeptutor_mcp.deployment.site import UNIT, USER_UNIT, Proxy, Site, commands_for, files_for, has_user_unit
from deeptutor_mcp.embedded.home import embedded_folder, home_of
from deeptutor_mcp.embedded.install import install_deeptutor
from deeptutor_mcp.errors import Code, SetupError, ToolError
from deeptutor_mcp.files import make_private_folder, read_text, write_private
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.settings.loading import find_env_file, read_env_file, settings_with
from deeptutor_mcp.settings.values import check_host_name
from deeptutor_mcp.upstream.api import Api

commands = typer.Typer()

_BEFOREHAND = {
    Proxy.CADDY: "Point {host} at this machine, and forward ports 80 and 443 to it. If Caddy already serves other "
    "sites, merge the Caddyfile into yours instead of installing it.",
    Proxy.CLOUDFLARED: "The domain of {host} must be on Cloudflare. Skip the three cloudflared commands if you have "
    "run them before.",
}
_TO_INSTALL = {
    Proxy.CADDY: "Caddy is not installed. First run: sudo apt install caddy",
    Proxy.CLOUDFLARED: "cloudflared is not installed. First install Cloudflare's package: docs/deployment.md.",
}


@commands.command()
def setup(
    host: Annotated[str | None, typer.Option(help="The public name, such as tutor.example.org.")] = None,
    proxy: Annotated[Proxy | None, typer.Option(help="What carries HTTPS to the service.")] = None,
    port: Annotated[int | None, typer.Option(min=1024, max=65535, help="The service's port; 8000 at first.")] = None,
    embedded: Annotated[
        bool | None,
        typer.Option(
            "--embedded/--no-embedded",
            help="Run a private DeepTutor, or use yours at DEEPTUTOR_BASE_URL. Asked if that is not clear.",
        ),
    ] = None,
    user: Annotated[bool | None, typer.Option("--user/--system", help="The kind of unit; system at first.")] = None,
    output: Annotated[Path, typer.Option(help="The folder for the files.")] = Path("deploy-local"),
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Change existing files without asking.")] = False,
) -> None:
    """Write .env and the files for systemd and a proxy, and print the commands that are left."""
    # Imported here to keep psutil and tzlocal out of the service's memory.
    from deeptutor_mcp.deployment import machine
    from deeptutor_mcp.deployment.plan import has_own_deeptutor, plan_for, proxy_of_last_setup
    from deeptutor_mcp.upstream.local import listeners_at

    if os.environ.get("SUDO_USER") and getpass.getuser() == "root":
        raise SetupError("Run setup without sudo, as the user that the service should run as.")
    env_file = (find_env_file(use_working_directory=True) or Path(".env")).absolute()
    is_first = not env_file.exists()
    settings = settings_with(None if is_first else env_file)
    host = _public_name(
        host
        or next(iter(settings.public_origins), None)
        or _asked("--host", "The public name, such as tutor.example.org")
    )
    proxy = (
        proxy
        or proxy_of_last_setup(settings)
        or _proxy(_asked("--proxy", "Proxy: caddy (needs open ports 80 and 443) or cloudflared"))
    )
    port = port or urlsplit(settings.local_url).port or 8000
    is_answering = not embedded and _is_answering(settings)
    if embedded is None:
        embedded = _wants_embedded(settings, has_own=is_answering or has_own_deeptutor(settings))
    if user is None:
        user = has_user_unit() or ((output / USER_UNIT).exists() and not (output / UNIT).exists())
    if not embedded and settings.base_url in (f"http://{name}:{port}" for name in ("127.0.0.1", "localhost")):
        raise SetupError(f"DeepTutor has port {port}, and must not be exposed. Choose another with --port.")
    plan = plan_for(settings, host=host, proxy=proxy, port=port, embedded=embedded, is_first=is_first)
    site = Site(
        host=host,
        proxy=proxy,
        port=port,
        user=getpass.getuser(),
        python=machine.PYTHON,
        entry=machine.ROOT / "manage_mcp.py",
        env_file=env_file,
        writable=tuple(plan.writable),
        embedded=embedded,
        user_unit=user,
        cloudflared=Path(shutil.which("cloudflared") or Site.cloudflared),
    )
    before = {} if is_first else read_env_file(env_file)
    changed = {name: value for name, value in plan.variables.items() if before.get(name) != value}
    files = {env_file: with_variables(HEADING if is_first else read_text(env_file, "Settings"), changed)}
    files |= {output / name: text for name, text in files_for(site).items()}
    _write(files, {env_file: f" (to set {', '.join(changed)})"}, overwrite=overwrite)
    make_private_folder(settings.state_dir)
    if embedded:
        install_deeptutor(embedded_folder(settings))
    elif not is_answering:
        remark(f"No DeepTutor answers at {settings.base_url}. Start it, or correct DEEPTUTOR_BASE_URL in {env_file}.")
        remark("If you have none, run `setup --embedded`, which installs a private one.")
    if listeners_at(f"http://127.0.0.1:{port}"):
        remark(f"Port {port} is in use. Unless that is this unit, stop it first: a demo, or an earlier service.")
    if host.endswith((".local", ".lan", ".internal", ".home.arpa", ".localhost")):
        remark(f"{host} is no public name: it gets no trusted certificate, and hosted clients cannot reach it.")
    for line in (*plan.remarks, *([] if shutil.which(proxy) else [_TO_INSTALL[proxy]])):
        remark(line)
    remark(f"\n{_BEFOREHAND[proxy].format(host=host)} Then run:\n")
    print(*commands_for(site, output), f"{own_command()} doctor", sep="\n", flush=True)
    remark(f"\nLast, `{own_command()} connect chatgpt` (or poke, claude, claude-code, codex, cursor) adds a client.")


def _asked(flag: str, question: str) -> str:
    if not sys.stdin.isatty():
        raise SetupError(f"There is no terminal to ask at. Give {flag}.")
    return str(typer.prompt(question, err=True))


def _wants_embedded(settings: Settings, *, has_own: bool) -> bool:
    """Never a guess: the wrong one would show the learner an empty DeepTutor."""
    if "embedded" in settings.model_fields_set:
        return settings.embedded
    home = home_of(embedded_folder(settings), demo=False)
    if home.exists() != has_own:
        return not has_own
    if has_own:
        choice = f"There is a DeepTutor of your own, and a private one with data in {home}."
        if not sys.stdin.isatty():
            raise SetupError(f"{choice} Give --embedded or --no-embedded.")
        return typer.confirm(f"{choice} Serve the private one?", default=None, err=True)
    question = f"No DeepTutor answers at {settings.base_url}. Install a new, empty one (1.3 GB)? Say no if you have one"
    return sys.stdin.isatty() and typer.confirm(question, default=None, err=True)


def _proxy(answer: str) -> Proxy:
    try:
        return Proxy(answer.strip().lower())
    except ValueError:
        raise SetupError("The proxy must be caddy or cloudflared.") from None


def _public_name(typed: str) -> str:
    authority = typed.strip().split("://", 1)[-1].split("/", 1)[0].removesuffix(":443")
    try:
        host = check_host_name(authority)
    except ValueError:
        host = ""
    if ":" in authority or "." not in host or host.rpartition(".")[2].isdigit():
        raise SetupError("--host must be one DNS name with no port, such as tutor.example.org: HTTPS needs a name.")
    return host


def _is_answering(settings: Settings) -> bool:
    no_sign_in = dict.fromkeys(("username", "password_file", "token", "token_file"))
    try:
        probing = settings.model_copy(update=no_sign_in | {"timeout": 5})
        ask_deeptutor(probing, lambda accounts: Api(accounts.owner).get("/health/ready"))
    except ToolError as error:
        # One that is slow is there all the same.
        return error.code is Code.DEEPTUTOR_TIMEOUT
    return True


def _write(files: dict[Path, str], details: dict[Path, str], *, overwrite: bool) -> None:
    """Nothing is written unless everything may be."""
    changing = {path: text for path, text in files.items() if not path.exists() or read_text(path, "setup") != text}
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
