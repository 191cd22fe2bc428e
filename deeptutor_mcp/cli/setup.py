"""The setup command: it writes the files for the owner's choices, and says what is left to do."""

import getpass
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

import typer

from deeptutor_mcp.cli import setup_questions as questions
from deeptutor_mcp.cli.installation import is_answering
from deeptutor_mcp.cli.model import fetch_local_model
from deeptutor_mcp.cli.terminal import confirm, own_command, refuse_sudo, remark
from deeptutor_mcp.deployment.plan import plan_for, proxy_of_last_setup
from deeptutor_mcp.deployment.recipes import HOSTED, ChatApp
from deeptutor_mcp.deployment.site import (
    PYTHON,
    UNIT,
    Proxy,
    Site,
    commands_for,
    files_for,
    refuse_cached_environment,
)
from deeptutor_mcp.embedded.home import embedded_folder, names_a_deeptutor
from deeptutor_mcp.embedded.install import install_deeptutor
from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.files import make_private_folder, read_text, write_private
from deeptutor_mcp.local_model.choice import chosen_model, save_choice
from deeptutor_mcp.program import MANAGE, ROOT, has_user_unit
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.settings.loading import commands_env_file, read_env_file, settings_with, with_variables
from deeptutor_mcp.upstream.accounts import account_names
from deeptutor_mcp.upstream.local import has_deeptutor_command, listeners_at

commands = typer.Typer()

_FIRST_STEPS = {
    Proxy.CADDY: "Point {host} at this machine, and forward ports 80 and {port} to it. If Caddy already serves other "
    "sites, merge the Caddyfile into yours instead of installing it.",
    Proxy.CLOUDFLARED: "The domain of {host} must be on Cloudflare. If `tunnel route dns` says that the name has a "
    "record already, add --overwrite-dns to it.",
    Proxy.TAILSCALE: "The address will be https://{host}. The first time, `tailscale funnel` prints a link: open it, "
    "to let your tailnet have HTTPS and Funnel.",
    Proxy.NONE: "The service will answer at http://127.0.0.1:{local_port}/mcp.",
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
        typer.Option("--local-model/--no-local-model", help="Search by meaning, for a DeepTutor on this machine."),
    ] = None,
    output: Annotated[Path, typer.Option(help="The folder for the files.")] = Path("deploy-local"),
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Change existing files without asking.")] = False,
) -> None:
    """Write .env and the files for systemd and a proxy, and print the commands that are left."""
    refuse_sudo("setup")
    refuse_cached_environment()
    env_file = commands_env_file().absolute()
    settings = settings_with(env_file if env_file.exists() else None)
    # An owner may have written a few settings by hand before the first `setup`.
    was_public = env_file.exists() and bool(settings.public_origins)
    is_first = not (was_public or proxy_of_last_setup(settings))

    proxy, host, public_port = questions.public_address(settings, host, proxy)
    port = port or urlsplit(settings.local_url).port or 8000
    if proxy is Proxy.TAILSCALE:
        questions.refuse_to_publish_other_routes(settings, host, port)
    own_is_answering = not embedded and is_answering(settings)
    if embedded is None:
        has_own = own_is_answering or names_a_deeptutor(settings) or has_deeptutor_command()
        embedded = questions.wants_embedded(settings, has_own=has_own)
    # `user` chooses a systemd user unit. By default the kind of unit stays as it was.
    if user is None:
        user = has_user_unit() or ((output / "user" / UNIT).exists() and not (output / UNIT).exists())
    own_has_the_port = settings.base_url in (f"http://127.0.0.1:{port}", f"http://localhost:{port}")
    deeptutor_has_the_port = settings.embedded_port == port if embedded else own_has_the_port
    if deeptutor_has_the_port:
        raise SetupError(f"DeepTutor has port {port}, and must not be exposed. Choose another with --port.")
    if proxy is Proxy.CADDY and public_port in (port, 80):
        raise SetupError(f"Port {public_port} cannot carry HTTPS: it is needed for the service or for certificates.")
    may_ask_for_web_app = not embedded and (is_first or own_is_answering)
    web_app_variables = questions.web_app_variables(settings, web_url, may_ask=may_ask_for_web_app)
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
        backups=questions.backup_folder(settings, backups, may_ask=is_first),
        cloudflared=Path(shutil.which("cloudflared") or Site.cloudflared),
    )
    plan = plan_for(settings, site, was_public=was_public, backups_kept=keep or settings.backups_kept)
    site = replace(site, writable=tuple(plan.writable))

    _write_files(site, plan.variables | web_app_variables, output, overwrite=overwrite)
    make_private_folder(settings.state_dir)
    # The env file is read again, since `setup` may just have found the interpreter of the owner's own DeepTutor.
    python = install_deeptutor(embedded_folder(settings)) if embedded else settings_with(env_file).python
    if python and local_model is None:
        local_model = questions.wants_local_model(settings, may_ask=embedded and is_first)
    if python and local_model:
        _download_local_model(settings, python)
    elif local_model:
        remark("No model was downloaded. --local-model needs the embedded DeepTutor, or DEEPTUTOR_PYTHON.")
    if not (embedded or own_is_answering):
        remark(f"No DeepTutor answers at {settings.base_url}. Start it, or correct DEEPTUTOR_BASE_URL in {env_file}.")
        remark("If you have none, run `setup --embedded`, which installs one.")
    _say_what_is_left(settings, site, plan.remarks, output)


def _say_what_is_left(settings: Settings, site: Site, remarks: list[str], output: Path) -> None:
    """Warn of what will not work, and print the commands that the owner still has to run."""
    if listeners_at(f"http://127.0.0.1:{site.port}"):
        remark(f"Port {site.port} is in use. Unless that is this unit, stop it first: a demo, or an earlier service.")
    for line in remarks:
        remark(line)
    first_steps = _FIRST_STEPS[site.proxy].format(host=site.host, port=site.public_port, local_port=site.port)
    remark(f"\n{first_steps} Now run:\n")
    print(*commands_for(site, output), f"{own_command()} doctor", sep="\n", flush=True)
    has_learners = bool(account_names(settings))
    connect = f"{own_command()} connect APP"
    if has_learners:
        connect += " --as-owner"
    apps = [app for app in ChatApp if site.host or app not in HOSTED]
    remark(f"\nLast, `{connect}` adds a client. APP is one of: {', '.join(apps)}.")
    if has_learners and site.host and site.public_url not in settings.public_origins:
        remark(f"Tell the learners: their address and their links now begin with {site.public_url}.")
    if site.embedded:
        remark(f"`{own_command()} app` opens DeepTutor itself, and `{own_command()} model` gives it a model.")


def _download_local_model(settings: Settings, python: Path) -> None:
    """Download the model that was in use, or else the default, of which DeepTutor is told when the service starts."""
    try:
        model = fetch_local_model(settings, python)
        if chosen_model(settings.state_dir) is None:
            model = model.model_copy(update={"is_pending": True})
        save_choice(settings.state_dir, model)
    except SetupError as error:
        remark(str(error))


def _write_files(site: Site, variables: dict[str, str], output: Path, *, overwrite: bool) -> None:
    """Write the env file, and the site's files into `output`. Nothing is written unless everything may be."""
    env_text = f"# Written by `{MANAGE} setup`. .env.example explains every variable.\n"
    if site.env_file.exists():
        env_text = read_text(site.env_file, "Settings")
        before = read_env_file(site.env_file)
        variables = {name: value for name, value in variables.items() if before.get(name) != value}
    files = {site.env_file: with_variables(env_text, variables)}
    files |= {output / name: text for name, text in files_for(site).items()}
    changing = {path: text for path, text in files.items() if not path.exists() or read_text(path, "setup") != text}
    details = {site.env_file: f" (to set {', '.join(variables)})"}
    existing = ", ".join(f"{path}{details.get(path, '')}" for path in changing if path.exists())
    if existing and not overwrite:
        refusal = f"This would change {existing}. Nothing was written. Add --overwrite to allow it."
        if not confirm(f"Change {existing}?", without_terminal=refusal):
            raise SetupError("Nothing was written.")
    for path in changing:
        make_private_folder(path.parent)
    for path, text in changing.items():
        write_private(path.resolve(), text)
        remark(f"Wrote {path}.")
