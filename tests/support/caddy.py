"""Real Caddy on loopback, with the shipped Caddyfile and a certificate from its own authority."""

import socket
import ssl
import subprocess
from contextlib import contextmanager, suppress

import pytest

from tests.support.programs import program
from tests.support.service import ROOT, Process, wait_for

# On loopback, but not a Host that the service accepts by itself.
HOST = "127.0.0.2"
_STAY_LOCAL = f"admin off\nlocal_certs\nskip_install_trust\nauto_https disable_redirects\ndefault_bind {HOST}\n"


def free_origin():
    try:
        with socket.create_server((HOST, 0)) as probe:
            return f"https://{HOST}:{probe.getsockname()[1]}"
    except OSError:
        pytest.skip(f"{HOST} is not on this system's loopback")


@contextmanager
def caddy(folder, origin, service_url):
    """Yields the process, with `authority`, the file to trust, and `trust`, a TLS context that does."""
    text = (ROOT / "deploy/Caddyfile").read_text()
    local = {"\n{\n": f"\n{{\n{_STAY_LOCAL}", "tutor.example.org": origin, "127.0.0.1:8000": service_url[7:]}
    for shipped, replacement in local.items():
        assert text.count(shipped) == 1
        text = text.replace(shipped, replacement)
    (folder / "Caddyfile").write_text(text)
    log, env = folder / "caddy.log", dict.fromkeys(("HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME"), str(folder))
    with log.open("w") as output:
        popen = subprocess.Popen([program("caddy"), "run"], cwd=folder, env=env, stdout=output, stderr=output)
    process = Process(popen, log)
    try:
        process.wait_for("certificate obtained successfully")
        process.authority = folder / "caddy/pki/authorities/local/root.crt"
        process.trust = ssl.create_default_context(cafile=process.authority)
        wait_for(lambda: _shakes_hands(process.trust, int(origin.rpartition(":")[2])))
        yield process
    finally:
        process.stop()


def _shakes_hands(trust, port):
    with (
        suppress(OSError),
        socket.create_connection((HOST, port)) as plain,
        trust.wrap_socket(plain, server_hostname=HOST),
    ):
        return True
    return False
