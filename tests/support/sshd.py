"""A real sshd on loopback, with keys and configuration of its own."""

import getpass
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.support.programs import program
from tests.support.service import free_port, is_listening, wait_for


@contextmanager
def ssh_to_loopback(folder):
    """Yields the variables under which `ssh` reaches it."""
    sshd, ssh, port = program("sshd", "/usr/sbin/sshd"), program("ssh"), free_port()
    folder.mkdir()
    for name in ("host", "user"):
        subprocess.run([program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True)
    (folder / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\n"
        "PidFile none\nStrictModes no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n"
    )
    (folder / "known_hosts").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    (folder / "config").write_text(
        f"Host tutor\nHostName 127.0.0.1\nPort {port}\nUser {getpass.getuser()}\nIdentityFile {folder}/user\n"
        f"IdentitiesOnly yes\nUserKnownHostsFile {folder}/known_hosts\n"
    )
    (folder / "ssh").write_text(f'#!/bin/sh\nexec {ssh} -F {folder}/config "$@"\n')
    (folder / "ssh").chmod(0o755)
    if os.geteuid() == 0:
        # As root, sshd needs the empty folder that its service unit would make.
        Path("/run/sshd").mkdir(exist_ok=True)
    with subprocess.Popen([sshd, "-D", "-e", "-f", folder / "sshd_config"]) as server:
        try:
            wait_for(lambda: is_listening(port))
            yield {"DEEPTUTOR_SSH_TARGET": "tutor", "PATH": f"{folder}:{os.environ['PATH']}"}
        finally:
            server.terminate()
