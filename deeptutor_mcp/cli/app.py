"""The app command."""

import getpass
import shlex
import signal
import socket
from contextlib import suppress
from typing import Annotated

import typer

from deeptutor_mcp.cli.output import remark
from deeptutor_mcp.cli.served import served_settings
from deeptutor_mcp.cli.stopping import exit_on_sigterm
from deeptutor_mcp.embedded.demo import for_the_demo
from deeptutor_mcp.embedded.home import RUNNING_LOCK, USERNAME, password_file
from deeptutor_mcp.embedded.running import is_running, names_a_deeptutor, with_running_deeptutor
from deeptutor_mcp.embedded.web_app import APP_LOCK, web_app
from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.program import START_HERE
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.state.addresses import last_address
from deeptutor_mcp.state.in_use import is_held

commands = typer.Typer()


@commands.command()
def app(port: Annotated[int | None, typer.Option(min=0, max=65535, help="Its port; 3782 by default.")] = None) -> None:
    """Run the embedded DeepTutor's own web app on this machine, until Ctrl-C."""
    settings = served_settings()
    if is_running(settings, demo=True) and not is_running(settings, demo=False):
        settings = for_the_demo(settings)
    settings = with_running_deeptutor(settings)
    if not settings.embedded and names_a_deeptutor(settings):
        raise SetupError(
            f"You use a DeepTutor of your own, which runs its web app itself: `deeptutor start`. Links from search go "
            f"to {settings.web_app_url}; if it is elsewhere, set DEEPTUTOR_WEB_URL."
        )
    if not (settings.home and is_held(settings.home / RUNNING_LOCK)):
        raise SetupError(f"The embedded DeepTutor is not running. Start the service, or `{START_HERE} --embedded`.")
    if is_held(settings.home / APP_LOCK):
        print(how_to_open(settings, last_address(settings.state_dir, "app") or settings.web_app_url))
        remark("It is running already.")
        return
    exit_on_sigterm()
    with suppress(KeyboardInterrupt), web_app(settings, settings.app_port if port is None else port) as url:
        print(how_to_open(settings, url), flush=True)
        remark("\nCtrl-C stops it. To keep it running with the service, put DEEPTUTOR_MCP_APP=true in .env.")
        signal.pause()


def how_to_open(settings: Settings, url: str) -> str:
    """The password is not printed, since this also goes to the service's log."""
    assert settings.home
    port = url.rpartition(":")[2]
    return (
        f"DeepTutor's web app: {url}\n"
        f"Sign in as {USERNAME}. This shows the password:\n"
        f"  cat {shlex.quote(str(password_file(settings.home)))}\n"
        "If this machine has no screen, run this on your own computer, and open that same address there:\n"
        f"  ssh -L {port}:127.0.0.1:{port} {shlex.quote(f'{getpass.getuser()}@{socket.gethostname()}')}"
    )
