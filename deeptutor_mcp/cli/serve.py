"""The commands that run until they are stopped: serve and app."""

import asyncio
import getpass
import os
import re
import shlex
import signal
import socket
import sys
import threading
from contextlib import ExitStack, suppress
from typing import Annotated
from urllib.parse import urlsplit

import typer
import uvicorn

from deeptutor_mcp.auth.administration import Administration
from deeptutor_mcp.caller import OWNER
from deeptutor_mcp.cli.installation import PROBE_SECONDS, ask_deeptutor, is_answering, served_settings
from deeptutor_mcp.cli.model import serve_local_model
from deeptutor_mcp.cli.terminal import remark
from deeptutor_mcp.deployment.site import KEEP_ALIVE_SECONDS, SHUTDOWN_SECONDS
from deeptutor_mcp.embedded.home import (
    USERNAME,
    embedded_folder,
    for_the_demo,
    home_of,
    is_demo,
    is_running,
    names_a_deeptutor,
    password_file,
    with_running_deeptutor,
)
from deeptutor_mcp.embedded.install import install_deeptutor
from deeptutor_mcp.embedded.instance import APP_LOCK, EmbeddedDeepTutor, web_app
from deeptutor_mcp.embedded.sample_data import ensure_sample_data
from deeptutor_mcp.errors import SetupError, ToolError
from deeptutor_mcp.processes import tune_process
from deeptutor_mcp.program import MANAGE, RUN_SERVICE
from deeptutor_mcp.settings import Settings, load_settings
from deeptutor_mcp.settings.values import bracket_ipv6
from deeptutor_mcp.state.addresses import last_address, save_address
from deeptutor_mcp.state.locks import is_held, serving_from
from deeptutor_mcp.web.app import create_app

commands = typer.Typer()


@commands.command()
def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on; 0 picks a free one.")] = 8000,
    embedded: Annotated[bool, typer.Option("--embedded", help="Install and run an embedded DeepTutor.")] = False,
    demo: Annotated[bool, typer.Option("--demo", help="Like --embedded, in a separate home with sample data.")] = False,
    first_key: Annotated[
        bool, typer.Option("--first-key", help="Create and show the owner key if there is none, as scripts/start does.")
    ] = False,
) -> None:
    """Serve the tools at /mcp."""
    if embedded and demo:
        raise SetupError("Choose one: --embedded keeps your own data, and --demo has sample data.")
    settings = load_settings(use_working_directory=True)
    if demo:
        settings = for_the_demo(settings)
    if port == settings.embedded_port:
        raise SetupError(f"DEEPTUTOR_MCP_EMBEDDED_PORT gives port {port} to DeepTutor. Choose another with --port.")
    # uvicorn raises the signal again after it has shut down; exiting normally then stops an embedded DeepTutor.
    exit_on_sigterm()
    with ExitStack() as stack:
        listener = stack.enter_context(_bind(host, port))
        stack.enter_context(serving_from(settings.state_dir))
        if embedded or demo or settings.embedded:
            settings = _start_deeptutor(stack, settings)
        else:
            _warn_if_deeptutor_fails(settings)
        serve_local_model(stack, settings)
        if first_key or demo:
            _show_key(settings)
        app = create_app(settings)
        listener.listen()
        address = f"http://{_reachable(host)}:{listener.getsockname()[1]}"
        save_address(settings.state_dir, "service", address)
        if "local_url" in settings.model_fields_set and urlsplit(settings.local_url).port != urlsplit(address).port:
            remark(f"Other commands will look for the service at DEEPTUTOR_MCP_LOCAL_URL, {settings.local_url}.")
        remark(f"Days are counted in the time zone {settings.timezone}. DEEPTUTOR_MCP_TIMEZONE changes that.")
        if demo:
            secret = Administration(settings).new_progress_link(OWNER)
            remark(f"Progress page, while the demo runs: {address}/progress/{secret}")
            remark(f"`{MANAGE} --demo review-link` prints the address of the review page.")
        remark(f"MCP URL: {address}/mcp")
        if settings.public_url:
            remark(f"Public MCP URL: {settings.public_url}/mcp")
        config = uvicorn.Config(
            app,
            log_level="warning",
            server_header=False,
            proxy_headers=False,
            ws="none",
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        )
        tune_process()
        _tell_systemd_ready()
        uvicorn.Server(config).run([listener])


@commands.command()
def app(port: Annotated[int | None, typer.Option(min=0, max=65535, help="Its port; 3782 by default.")] = None) -> None:
    """Run the embedded DeepTutor's own web app on this machine, until Ctrl-C."""
    settings = served_settings()
    if is_running(for_the_demo(settings)) and not is_running(settings):
        settings = for_the_demo(settings)
    settings = with_running_deeptutor(settings)
    if not settings.embedded and names_a_deeptutor(settings):
        raise SetupError(
            f"You use a DeepTutor of your own, which runs its web app itself: `deeptutor start`. Links from search go "
            f"to {settings.web_app_url}; if it is elsewhere, set DEEPTUTOR_WEB_URL."
        )
    if not is_running(settings):
        raise SetupError(f"The embedded DeepTutor is not running. Start the service, or `{RUN_SERVICE} --embedded`.")
    if is_held(home_of(settings) / APP_LOCK):
        print(_how_to_open(settings, last_address(settings.state_dir, "app") or settings.web_app_url))
        remark("It is running already.")
        return
    if port is None:
        port = settings.app_port
    exit_on_sigterm()
    with suppress(KeyboardInterrupt), web_app(settings, port) as url:
        print(_how_to_open(settings, url), flush=True)
        remark("\nCtrl-C stops it. To keep it running with the service, put DEEPTUTOR_MCP_APP=true in .env.")
        signal.pause()


def _how_to_open(settings: Settings, url: str) -> str:
    """Return the steps for opening the web app. The password is left out, since this also goes to the log."""
    port = url.rpartition(":")[2]
    return (
        f"DeepTutor's web app: {url}\n"
        f"Sign in as {USERNAME}. This shows the password:\n"
        f"  cat {shlex.quote(str(password_file(home_of(settings))))}\n"
        "If this machine has no screen, run this on your own computer, and open that same address there:\n"
        f"  ssh -L {port}:127.0.0.1:{port} {shlex.quote(f'{getpass.getuser()}@{socket.gethostname()}')}"
    )


def exit_on_sigterm() -> None:
    """Turn SIGTERM into a normal exit, so that the children of this process are stopped too."""
    earlier_hook = sys.unraisablehook

    def signal_again(lost: "sys.UnraisableHookArgs") -> None:
        """Send SIGTERM again if its SystemExit was raised in a finalizer, where Python drops exceptions."""
        if lost.exc_type is SystemExit:
            threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGTERM)).start()
        else:
            earlier_hook(lost)

    sys.unraisablehook = signal_again
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))


def _bind(host: str, port: int) -> socket.socket:
    """Claim the port without listening yet, so that a taken port is reported before minutes of installing."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    # Naming the protocol matters: asyncio turns off Nagle's 40 ms delay only on sockets that say they are TCP.
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise SetupError(f"Cannot listen on {host}:{port}: {error.strerror}. Change --host or --port.") from error
    return listener


def _reachable(host: str) -> str:
    """Return the host for a URL that reaches a socket bound to `host` from this machine."""
    return {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host) or bracket_ipv6(host)


def _tell_systemd_ready() -> None:
    """Let `systemctl start` return. Until then it waits, and so can report a failure to start."""
    address = os.environ.pop("NOTIFY_SOCKET", None)
    if address:
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
            # A leading @ stands for the zero byte of an abstract socket's name.
            systemd.sendto(b"READY=1", re.sub("^@", "\0", address))


def _start_deeptutor(stack: ExitStack, settings: Settings) -> Settings:
    """Run the embedded DeepTutor until `stack` closes, and return the settings pointed at it."""
    python = install_deeptutor(embedded_folder(settings))
    deeptutor = EmbeddedDeepTutor(python, home_of(settings), settings.embedded_port)
    remark("Starting DeepTutor...")
    stack.enter_context(deeptutor)
    settings = deeptutor.connected(settings)
    if is_demo(settings):
        asyncio.run(ensure_sample_data(settings, deeptutor.home))
    remark(f"DeepTutor runs at {settings.base_url}, with its data in {deeptutor.home}.")
    if settings.app:
        try:
            remark(_how_to_open(settings, stack.enter_context(web_app(settings, settings.app_port))))
        except SetupError as error:
            remark(f"The service goes on without the web app. {error}")
    return settings


def _warn_if_deeptutor_fails(settings: Settings) -> None:
    if not is_answering(settings):
        remark(
            f"No DeepTutor answers at {settings.base_url}; tools will work as soon as one does. Start yours or set "
            "DEEPTUTOR_BASE_URL, or run this again with --demo (sample data) or --embedded (a new, empty DeepTutor)."
        )
        return
    try:
        ask_deeptutor(settings.model_copy(update={"timeout": PROBE_SECONDS}), lambda api: api.get("/api/courses"))
    except ToolError as error:
        remark(error.message)


def _show_key(settings: Settings) -> None:
    """Create and print the owner's key. If there is one already, say how to replace it."""
    administration = Administration(settings)
    whose = "The demo's" if is_demo(settings) else "Owner"
    rotate = "--demo rotate" if is_demo(settings) else "rotate"
    if administration.directory.path_of(OWNER).exists():
        remark(f"{whose} key: the one shown before. `{MANAGE} {rotate}` makes a new one.")
    else:
        print(f"{whose} key, shown only this once: {administration.rotate()}", flush=True)
