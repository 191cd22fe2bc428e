"""WebKit, the engine of Safari, in its Linux port. Playwright cannot drive that port, so this speaks WebDriver."""

import os
import signal
import subprocess
from contextlib import contextmanager

from tests.support.programs import program
from tests.support.service import free_port, http_client, is_listening, wait_for


class WebKit:
    def __init__(self, driver):
        self.driver = driver
        self.session = "/session"
        self.session += "/" + self.command("", capabilities={})["sessionId"]

    def command(self, path, **body):
        reply = self.driver.post(self.session + path, json=body, timeout=60)
        assert reply.is_success, reply.text
        return reply.json()["value"]

    def open(self, url):
        self.command("/url", url=url)

    def reload(self):
        self.command("/refresh")

    def evaluate(self, expression):
        return self.command("/execute/sync", script=f"return {expression}", args=[])

    def shows(self, text):
        wait_for(lambda: text in self.evaluate("document.body.innerText"))

    def press_keys(self, keys):
        strokes = [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")]
        self.command("/actions", actions=[{"type": "key", "id": "keyboard", "actions": strokes}])


@contextmanager
def running_webkit(home):
    port = free_port()
    command = [program("xvfb-run"), "--auto-servernum", program("WebKitWebDriver"), f"--port={port}"]
    with subprocess.Popen(command, env=os.environ | {"HOME": str(home)}, start_new_session=True) as process:
        try:
            wait_for(lambda: is_listening(port))
            with http_client(f"http://127.0.0.1:{port}") as driver:
                yield WebKit(driver)
        finally:
            # The display, the driver and the browser are in the one process group.
            os.killpg(process.pid, signal.SIGTERM)
